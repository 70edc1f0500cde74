#include "memattach/base/gzip.h"

struct error *gzip_error(gzFile file)
{
    int code;
    (void)gzerror(file, &code);
    switch (code) {
    case Z_OK:
        return NULL;
    case Z_ERRNO:
        return error_system("cannot read it");
    case Z_MEM_ERROR:
        return error_no_memory();
    case Z_BUF_ERROR:
        return error_new("the gzipped data ends early, so the file is truncated");
    default:
        return error_new("the gzipped data is damaged");
    }
}
