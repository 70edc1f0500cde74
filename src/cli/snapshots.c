#include "memattach/cli/snapshots.h"
#include "memattach/cli/notice.h"

#include <poll.h>

static bool has_no_signal(void *watch)
{
    return poll(&(struct pollfd){((struct watch *)watch)->signals, POLLIN, 0}, 1, 0) <= 0;
}

struct snapshot_options watch_snapshot_options(struct watch *watch)
{
    return (struct snapshot_options){.strings = watch->options->strings,
                                     .allow_seccomp = watch->options->allow_seccomp,
                                     .keep_going = has_no_signal,
                                     .context = watch};
}

void notice_snapshot_sites(const struct snapshot_result *result)
{
    if (result->profiler && result->has_sites)
        notice("objects have their sites from the memattach with PID %d", result->profiler);
    else if (result->profiler)
        notice("warning: the snapshot has no sites, since the memattach with PID %d gave none. It "
               "may be stopped, another user's, or out of sight of this PID namespace",
               result->profiler);
}
