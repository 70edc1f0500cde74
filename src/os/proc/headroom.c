/* See proc(5), and cgroup-v1/memory.rst and cgroup-v2.rst in the kernel's admin guide. */
#include "memattach/os/proc/headroom.h"
#include "memattach/base/scope.h"
#include "numbers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define KILOBYTE 1024

static uint64_t limit_of(const struct cgroup *cgroup)
{
    uint64_t limit = UINT64_MAX, other = UINT64_MAX;
    if (cgroup->version == 1) {
        read_number(cgroup->folder, "memory.limit_in_bytes", "", &limit);
        /* This covers the ancestors that are not visible, though not what else they hold. */
        if (cgroup_is_topmost(cgroup))
            read_number(cgroup->folder, "memory.stat", "hierarchical_memory_limit ", &other);
    } else {
        read_number(cgroup->folder, "memory.max", "", &limit);
        /* Above memory.high the process is not killed, but is slowed to a crawl. */
        read_number(cgroup->folder, "memory.high", "", &other);
    }
    return MIN(limit, other);
}

struct charge {
    uint64_t limit, used, idle_cache, busy_cache;
};

/* False if the cgroup has no limit. */
static bool read_charge(const struct cgroup *cgroup, struct charge *charge)
{
    const char *folder = cgroup->folder;
    bool old = cgroup->version == 1;
    *charge = (struct charge){.limit = limit_of(cgroup)};
    if (charge->limit >= INT64_MAX / 2)
        return false;
    read_number(folder, old ? "memory.usage_in_bytes" : "memory.current", "", &charge->used);
    read_number(folder, "memory.stat", old ? "total_inactive_file " : "inactive_file ",
                &charge->idle_cache);
    read_number(folder, "memory.stat", old ? "total_active_file " : "active_file ",
                &charge->busy_cache);
    return true;
}

static uint64_t headroom_in_cgroup(const struct cgroup *cgroup)
{
    struct charge charge;
    if (!read_charge(cgroup, &charge))
        return UINT64_MAX;
    uint64_t used = EXCESS(charge.used, charge.idle_cache + charge.busy_cache / 2);
    return EXCESS(charge.limit, used);
}

struct cgroup_usage cgroup_usage_of(const struct cgroup *memory)
{
    struct cgroup_usage fullest = {0};
    for (struct cgroup cgroup = *memory; *cgroup.folder; cgroup_ascend(&cgroup)) {
        struct charge charge;
        struct stat folder;
        if (!read_charge(&cgroup, &charge) || stat(cgroup.folder, &folder))
            continue;
        uint64_t used = EXCESS(charge.used, charge.idle_cache + charge.busy_cache);
        if (!fullest.limit_bytes || (double)used * (double)fullest.limit_bytes >
                                        (double)fullest.used_bytes * (double)charge.limit)
            fullest = (struct cgroup_usage){charge.limit, used, folder.st_ino};
    }
    return fullest;
}

struct error *headroom_measure(const struct cgroup *memory, struct headroom *headroom)
{
    *headroom = (struct headroom){.limited_by = "the machine", .limit_unknown = memory->hidden};
    if (!read_number("/proc", "meminfo", "MemAvailable:", &headroom->bytes))
        return error_new("/proc/meminfo does not say how much memory is available");
    headroom->bytes *= KILOBYTE;

    for (struct cgroup cgroup = *memory; *cgroup.folder; cgroup_ascend(&cgroup)) {
        uint64_t bytes = headroom_in_cgroup(&cgroup);
        if (bytes < headroom->bytes)
            *headroom =
                (struct headroom){.bytes = bytes, .limited_by = "its cgroup", .in_cgroup = true};
    }
    return NULL;
}

struct footprint process_footprint(pid_t pid)
{
    return (struct footprint){status_bytes(pid, "RssAnon:") + status_bytes(pid, "VmSwap:"),
                              status_bytes(pid, "VmPTE:")};
}

struct address_headroom headroom_for_addresses(pid_t pid)
{
    uint64_t limit = soft_limit(pid, "Max address space"), peak = status_bytes(pid, "VmPeak:");
    uint64_t data_limit = soft_limit(pid, "Max data size"), data = status_bytes(pid, "VmData:");
    uint64_t size = status_bytes(pid, "VmSize:");
    struct address_headroom headroom = {.bytes = EXCESS(limit, size),
                                        .bytes_at_peak = EXCESS(limit, peak),
                                        .peak_is_above = peak > limit,
                                        .data_bytes = EXCESS(data_limit, data),
                                        .mapping_limit = UINT64_MAX};
    read_number("/proc/sys/vm", "max_map_count", "", &headroom.mapping_limit);
    return headroom;
}

struct error *process_offer_to_oom_killer(pid_t pid)
{
    struct proc_path path = proc_path(pid, "oom_score_adj");
    AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, "1000", strlen("1000")) < 0)
        return error_suffix(error_system("cannot write %s", path.text),
                            ". Run memattach as its user, or with CAP_DAC_OVERRIDE");
    return NULL;
}
