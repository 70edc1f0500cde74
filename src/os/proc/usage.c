#include "memattach/os/proc/usage.h"
#include "memattach/base/scope.h"
#include "numbers.h"

uint64_t proc_library_bytes(pid_t pid)
{
    return status_bytes(pid, "VmLib:");
}

/* smaps_rollup has the form of smaps, with one mapping for all. */
uint64_t proc_highest_rss(pid_t pid)
{
    return status_bytes(pid, "VmHWM:");
}

bool proc_read_share(pid_t pid, struct proc_share *share)
{
    AUTO(scope_fclose) FILE *file = proc_open(pid, "smaps_rollup");
    AUTO(maps_deinit) struct maps maps = {0};
    if (!file || !succeeded(maps_parse(&maps, file)) || !maps.list.count)
        return false;
    const struct mapping_usage *usage = &maps.list.items->usage;
    *share = (struct proc_share){usage->resident, MIN(usage->proportional, usage->resident)};
    return share->rss_bytes;
}
