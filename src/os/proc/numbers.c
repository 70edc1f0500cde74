#include "numbers.h"
#include "memattach/base/scope.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define LINE_LIMIT 10000

FILE *open_regular(const char *folder, const char *name)
{
    char path[PATH_MAX + 64];
    struct stat about;
    (void)snprintf(path, sizeof(path), "%s/%s", folder, name);
    /* Merely opening a device can have effects, so the type is checked before as well as after. */
    if (lstat(path, &about) || !S_ISREG(about.st_mode))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    FILE *file = fd >= 0 && !fstat(fd, &about) && S_ISREG(about.st_mode) ? fdopen(fd, "r") : NULL;
    if (fd >= 0 && !file)
        close(fd);
    return file;
}

bool read_number(const char *folder, const char *name, const char *key, uint64_t *number)
{
    AUTO(scope_fclose) FILE *file = open_regular(folder, name);
    char line[256], *end;
    for (int count = 0; file && count < LINE_LIMIT && fgets(line, sizeof(line), file); count++) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        uint64_t value = strtoull(line + strlen(key), &end, 10);
        if (end == line + strlen(key))
            return false;
        *number = value;
        return true;
    }
    return false;
}

uint64_t soft_limit(pid_t pid, const char *name)
{
    uint64_t limit = UINT64_MAX;
    read_number(proc_path(pid, ".").text, "limits", name, &limit);
    return limit;
}

uint64_t status_bytes(pid_t pid, const char *key)
{
    uint64_t kilobytes = 0;
    read_number(proc_path(pid, ".").text, "status", key, &kilobytes);
    return kilobytes * 1024;
}
