#include "same_filter.h"
#include "memattach/os/proc/cgroup.h"
#include "memattach/os/proc/process.h"

#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#define ANCESTOR_LIMIT 1000

/* A child inherits every filter and can drop none. So the oldest ancestor with as many filters is
 * where the last of them came from. */
static struct proc_status origin_of(struct proc_status process)
{
    for (int steps = 0; process.parent && steps < ANCESTOR_LIMIT; steps++) {
        struct proc_status parent = proc_status_of(process.parent);
        if (parent.seccomp_filters != process.seccomp_filters)
            break;
        process = parent;
    }
    return process;
}

static bool shares_our_mounts(pid_t pid)
{
    char ours[64], theirs[64];
    proc_read_link(getpid(), "ns/mnt", ours, sizeof(ours));
    proc_read_link(pid, "ns/mnt", theirs, sizeof(theirs));
    return *ours && !strcmp(ours, theirs);
}

const char *same_filter_doubt(pid_t pid, unsigned *count)
{
    struct proc_status own = proc_status_of(getpid());
    *count = own.seccomp_filters;
    if (!own.seccomp_mode)
        return "memattach has no filter";
    if (!own.seccomp_filters)
        return "Linux before 5.9 does not count filters";
    /* A process that came in from elsewhere has another filter, even if init has adopted it. */
    if (!shares_our_mounts(pid) || !cgroup_is_ours(pid))
        return "memattach is in another container or cgroup";
    struct proc_status target = proc_status_of(pid);
    if (target.seccomp_filters != own.seccomp_filters)
        return target.seccomp_filters > own.seccomp_filters ? "it has more filters than memattach"
                                                            : "memattach has more filters";

    struct proc_status ours = origin_of(own), theirs = origin_of(target);
    if (ours.process == theirs.process)
        return NULL;
    /* A runtime loads one profile into each process that it starts in a container. Those have no
     * parent in the PID namespace. Unlike a runtime, unshare(1) takes no capability away. */
    bool is_container = !(target.bounding_set >> CAP_SYS_ADMIN & 1);
    if (is_container && !ours.parent && !theirs.parent)
        return NULL;
    return "the two filters come from neither one ancestor nor the runtime of a container without "
           "CAP_SYS_ADMIN";
}
