#include "memattach/base/gzip.h"
#include "memattach/base/scope.h"

#include <string.h>

#define BLOCK_BYTES 65536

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

const char *gzip_peek(gzFile file, char *start, size_t size)
{
    int got = gzread(file, start, (unsigned)size - 1);
    start[MAX(got, 0)] = '\0';
    while (got > 0)
        (void)gzungetc((unsigned char)start[--got], file);
    return start + strspn(start, UTF8_MARK " \t\r\n");
}

struct error *gzip_read_text(gzFile file, size_t most, struct text_buffer *text)
{
    for (int got = 1; got > 0 && text->count <= most;) {
        TRY(VEC_RESERVE(text, text->count + BLOCK_BYTES));
        char *block = text->items + text->count;
        got = gzread(file, block, BLOCK_BYTES);
        text->count += (size_t)MAX(got, 0);
        if (got > 0 && memchr(block, '\0', (size_t)got))
            return NULL;
    }
    return gzip_error(file);
}
