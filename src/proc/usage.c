#include "memattach/proc/usage.h"
#include "memattach/base/scope.h"

#include <string.h>

static FILE *open_proc(pid_t pid, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

/* Adds the figure of a line such as "Rss:  12 kB", if it has this key. */
static void add_figure(const char *line, const char *key, uint64_t *bytes)
{
    if (!strncmp(line, key, strlen(key)))
        *bytes += strtoull(line + strlen(key), NULL, 10) * 1024;
}

uint64_t proc_library_bytes(pid_t pid)
{
    AUTO(scope_fclose) FILE *file = open_proc(pid, "status");
    AUTO_FREE char *line = NULL;
    uint64_t bytes = 0;
    for (size_t capacity = 0; file && !bytes && getline(&line, &capacity, file) > 0;)
        add_figure(line, "VmLib:", &bytes);
    return bytes;
}
