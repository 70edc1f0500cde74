#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/progress.h"
#include "memattach/cli/targets.h"

#include "memattach/session/detach.h"

static struct error *detach_from(int pid, const struct settings *settings)
{
    AUTO(process_close) struct process process = {0};
    struct detachment done = {0};
    PROGRESS(progress, "restoring process %d", pid);
    TRY(process_open(&process, pid));
    TRY(error_prefix(session_detach(&process, settings, &done),
                     "cannot restore process %d: ", pid));
    progress_end(&progress);
    if (done.asked && !done.removed)
        notice("the memattach with PID %d has finished, and restored process %d", done.asked, pid);
    else
        notice(done.removed ? "restored process %d" : "process %d was already clean", pid);
    if (done.children)
        notice("also restored %zu of its descendants", done.children);
    return NULL;
}

static struct error *run_detach(struct options *options, int *status)
{
    struct settings settings = targets_settings(options);
    TRY(targets_choose(options));
    VEC_EACH (pid, &options->pids)
        command_fail(status, detach_from(*pid, &settings));
    return NULL;
}

const struct command detach_command = {
    .name = "detach",
    .alias = "restore",
    .synopsis = "[-p PID]",
    .summary = "end a profile, or clean up after one that was killed",
    .description =
        "Asks the memattach that is attached to the process to finish and write its report. If "
        "that memattach was killed, restores the process and any that it has forked, from the "
        "record of changes kept inside them. A process that is not patched is left alone.",
    .examples = {{"memattach detach -p 4121",
                  "Remove everything that memattach added to process 4121."}},
    .run = run_detach,
};
