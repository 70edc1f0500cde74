#include "memattach/base/gzip.h"
#include "memattach/base/scope.h"
#include "memattach/model/profile_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define BLOCK_BYTES 65536

struct bytes VEC(char);

static struct error *too_large(void)
{
    return error_new("it is over the limit of %zu MiB for a profile",
                     PROFILE_FILE_MOST_BYTES >> 20);
}

/* zlib passes on as it is what is not gzipped. */
static struct error *read_all(gzFile file, struct bytes *bytes)
{
    for (int got = 1; got > 0;) {
        if (bytes->count > PROFILE_FILE_MOST_BYTES)
            return too_large();
        TRY(VEC_RESERVE(bytes, bytes->count + BLOCK_BYTES));
        char *block = bytes->items + bytes->count;
        got = gzread(file, block, BLOCK_BYTES);
        bytes->count += (size_t)MAX(got, 0);
        /* JSON has no NUL, so the rest of a binary file need not be read to refuse it. */
        if (got > 0 && memchr(block, '\0', (size_t)got))
            return NULL;
    }
    return gzip_error(file);
}

struct error *profiles_read(gzFile file, struct profile_list *profiles)
{
    AUTO(vec_deinit) struct bytes bytes = {0};
    TRY(read_all(file, &bytes));
    return profiles_parse(bytes.items, bytes.count, profiles);
}

static struct error *load(const char *path, struct profile_list *profiles)
{
    AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return error_system("cannot open it");
    if ((size_t)status.st_size > PROFILE_FILE_MOST_BYTES)
        return too_large();
    gzFile file = gzdopen(fd, "r");
    if (!file)
        return error_no_memory();
    fd = -1;
    struct error *error = profiles_read(file, profiles);
    (void)gzclose(file);
    return error;
}

struct error *profiles_load(const char *path, struct profile_list *profiles)
{
    return error_prefix(load(path, profiles), "%s: ", strcmp(path, "-") ? path : "standard input");
}
