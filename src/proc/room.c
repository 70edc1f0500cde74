/* See proc(5), and cgroup-v1/memory.rst and cgroup-v2.rst in the kernel's admin guide. */
#include "memattach/proc/room.h"
#include "memattach/base/scope.h"

#include <string.h>

#define KILOBYTE 1024

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX + 64];
    (void)snprintf(path, sizeof(path), "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The number after `key` at the start of a line. */
static bool read_number(const char *folder, const char *name, const char *key, uint64_t *number)
{
    AUTO(scope_fclose) FILE *file = open_in(folder, name);
    char line[256], *end;
    while (file && fgets(line, sizeof(line), file)) {
        if (!strncmp(line, key, strlen(key))) {
            *number = strtoull(line + strlen(key), &end, 10);
            return end != line + strlen(key);
        }
    }
    return false;
}

static bool has_item(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

/* The memory controller is in version 2's hierarchy unless one of version 1 has it. */
static int find_membership(const char *process, char *path, size_t size)
{
    AUTO(scope_fclose) FILE *file = open_in(process, "cgroup");
    char line[PATH_MAX];
    int version = 0;
    while (version != 1 && file && fgets(line, sizeof(line), file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || has_item(controllers, "memory"))) {
            version = *controllers ? 1 : 2;
            (void)snprintf(path, size, "%s", strsep(&rest, "\n"));
        }
    }
    return version;
}

/* A container sees its own cgroup mounted as the top one. */
static void try_mount(struct room_gauge *gauge, const char *mount, const char *path)
{
    char root[PATH_MAX], folder[PATH_MAX], type[16], options[256];
    const char *end = strstr(mount, " - ");
    if (!end || sscanf(mount, "%*s %*s %*s %4095s %4095s", root, folder) != 2 ||
        sscanf(end, " - %15s %*s %255s", type, options) != 2)
        return;
    size_t skip = strcmp(root, "/") ? strlen(root) : 0;
    bool fits = gauge->version == 2 ? !strcmp(type, "cgroup2")
                                    : !strcmp(type, "cgroup") && has_item(options, "memory");
    if (!fits || strncmp(path, root, skip) != 0 || (path[skip] && path[skip] != '/') ||
        !strncmp(path + skip, "/..", strlen("/..")) ||
        strlen(folder) + strlen(path) >= sizeof(gauge->cgroup))
        return;
    gauge->mount_length = strlen(folder);
    stpcpy(stpcpy(gauge->cgroup, folder), path + skip);
}

struct folder {
    char text[32];
};

static struct folder folder_of(pid_t pid)
{
    struct folder folder;
    (void)snprintf(folder.text, sizeof(folder.text), "/proc/%d", pid);
    return folder;
}

void room_gauge_init(struct room_gauge *gauge, pid_t pid)
{
    char path[PATH_MAX] = "";
    *gauge =
        (struct room_gauge){.version = find_membership(folder_of(pid).text, path, sizeof(path))};
    AUTO(scope_fclose) FILE *mounts = open_in("/proc/self", "mountinfo");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (gauge->version && !*gauge->cgroup && mounts && getline(&line, &capacity, mounts) > 0)
        try_mount(gauge, line, path);
}

static uint64_t room_in_cgroup(const char *folder, int version)
{
    bool old = version == 1;
    uint64_t limit = UINT64_MAX, high = UINT64_MAX, used = 0, idle_cache = 0, busy_cache = 0;
    if (!read_number(folder, old ? "memory.limit_in_bytes" : "memory.max", "", &limit))
        limit = UINT64_MAX;
    /* Above this one the process is not killed, but is slowed to a crawl. */
    if (read_number(folder, "memory.high", "", &high))
        limit = MIN(limit, high);
    if (limit >= INT64_MAX / 2)
        return UINT64_MAX;

    read_number(folder, old ? "memory.usage_in_bytes" : "memory.current", "", &used);
    read_number(folder, "memory.stat", old ? "total_inactive_file " : "inactive_file ",
                &idle_cache);
    read_number(folder, "memory.stat", old ? "total_active_file " : "active_file ", &busy_cache);
    used -= MIN(used, idle_cache + busy_cache / 2);
    return limit - MIN(limit, used);
}

struct error *room_measure(const struct room_gauge *gauge, struct room *room)
{
    *room = (struct room){.limited_by = "the machine"};
    if (!read_number("/proc", "meminfo", "MemAvailable:", &room->bytes))
        return error_new("/proc/meminfo does not say how much memory is available");
    room->bytes *= KILOBYTE;

    char folder[PATH_MAX];
    memcpy(folder, gauge->cgroup, sizeof(folder));
    while (*folder && strlen(folder) >= gauge->mount_length) {
        uint64_t bytes = room_in_cgroup(folder, gauge->version);
        if (bytes < room->bytes)
            *room = (struct room){bytes, "its cgroup", true};
        char *slash = strrchr(folder, '/');
        *(slash ? slash : folder) = '\0';
    }
    return NULL;
}

static uint64_t status_bytes(pid_t pid, const char *key)
{
    uint64_t kilobytes = 0;
    read_number(folder_of(pid).text, "status", key, &kilobytes);
    return kilobytes * KILOBYTE;
}

struct footprint room_footprint(pid_t pid)
{
    return (struct footprint){status_bytes(pid, "RssAnon:") + status_bytes(pid, "VmSwap:"),
                              status_bytes(pid, "VmPTE:")};
}
