/* See proc(5), and cgroup-v1/memory.rst and cgroup-v2.rst in the kernel's admin guide. */
#include "memattach/os/proc/headroom.h"
#include "memattach/base/scope.h"
#include "numbers.h"

#include <fcntl.h>
#include <string.h>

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

static uint64_t headroom_in_cgroup(const struct cgroup *cgroup)
{
    const char *folder = cgroup->folder;
    bool old = cgroup->version == 1;
    uint64_t limit = limit_of(cgroup), used = 0, idle_cache = 0, busy_cache = 0;
    if (limit >= INT64_MAX / 2)
        return UINT64_MAX;

    read_number(folder, old ? "memory.usage_in_bytes" : "memory.current", "", &used);
    read_number(folder, "memory.stat", old ? "total_inactive_file " : "inactive_file ",
                &idle_cache);
    read_number(folder, "memory.stat", old ? "total_active_file " : "active_file ", &busy_cache);
    used -= MIN(used, idle_cache + busy_cache / 2);
    return limit - MIN(limit, used);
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
    uint64_t data_limit = soft_limit(pid, "Max data size");
    struct address_headroom headroom = {.bytes = limit - MIN(limit, status_bytes(pid, "VmSize:")),
                                        .bytes_at_peak = limit - MIN(limit, peak),
                                        .peak_is_above = peak > limit,
                                        .data_bytes = data_limit -
                                                      MIN(data_limit, status_bytes(pid, "VmData:")),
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
