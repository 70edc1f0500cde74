#include "memattach/cli/notice.h"
#include "memattach/cli/run_loop.h"

#include <poll.h>

static bool has_no_signal(void *loop)
{
    return poll(&(struct pollfd){((struct run_loop *)loop)->signals, POLLIN, 0}, 1, 0) <= 0;
}

struct snapshot_options run_loop_snapshot_options(struct run_loop *loop)
{
    return (struct snapshot_options){.strings = loop->options->strings,
                                     .allow_seccomp = loop->options->allow_seccomp,
                                     .keep_going = has_no_signal,
                                     .context = loop};
}

struct error *profile_before_snapshot(struct run_loop *loop)
{
    int pid = loop->options->pids.items[0];
    TRY(run_loop_start(loop, ""));
    notice("recording allocation sites for %g s before the snapshot; Ctrl-C takes it now",
           loop->options->duration);
    while (run_loop_continues(loop))
        TRY(run_loop_step(loop));
    progress_end(&loop->progress);
    if (!session_count(loop->session))
        return error_of(ERROR_GONE, "process %d exited or was detached before the snapshot", pid);
    return NULL;
}

void notice_snapshot_sites(const struct snapshot_result *result)
{
    if (result->profiler && result->has_sites)
        notice("allocation sites come from the memattach with PID %d", result->profiler);
    else if (result->profiler)
        notice("warning: the snapshot has no allocation sites, because the memattach with PID %d "
               "did not send them. It may be stopped, belong to another user, or run in another "
               "PID namespace",
               result->profiler);
}
