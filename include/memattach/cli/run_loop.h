/* What the commands that profile have in common: signals, the clock, and writing the result. */
#pragma once

#include "memattach/cli/options.h"
#include "memattach/cli/progress.h"

#include "memattach/session/session.h"

#include <signal.h>
#include <sys/signalfd.h>

struct run_loop {
    const struct options *options;
    struct session *session;
    sigset_t original_mask;
    int signals; /* a signalfd */
    double started, next_tick, next_interval;
    bool active;           /* as the last tick found */
    size_t lost_intervals; /* that could not be written */
    struct progress progress;
};

/* From here on, `signals` (ending with 0) and those that end a program wait to be read, so none
 * can strike in the midst of an attach. `watch` starts zeroed. */
MUST_CHECK struct error *run_loop_init(struct run_loop *loop, const struct options *options,
                                       const int *signals);
/* Restores whatever is still attached. */
void run_loop_deinit(struct run_loop *loop);

MUST_CHECK struct error *run_loop_attach(struct run_loop *loop, const int *pids, size_t count);
void run_loop_start_clock(struct run_loop *loop);
/* Sleeps until a signal, input on `fd` (unless -1) or the next tick. Gives the signal, or zeros. */
struct signalfd_siginfo run_loop_wait(struct run_loop *loop, int fd);
/* Does what is due: the session's tick, an interval's profile. `over` tells that the duration has
 * passed, or that `memattach detach` has asked for the end. */
MUST_CHECK struct error *run_loop_advance(struct run_loop *loop, bool *over);
/* Restores the targets, and then writes the report whatever else has failed. */
MUST_CHECK struct error *run_loop_conclude(struct run_loop *loop);
/* Its two halves. The second takes over the error of the first. */
MUST_CHECK struct error *run_loop_restore(struct run_loop *loop);
MUST_CHECK struct error *run_loop_report(struct run_loop *loop, struct error *unrestored);
/* Takes over both, and gives the one to end with. It tells the user of the other. */
MUST_CHECK struct error *run_loop_outcome(struct error *unwritten, struct error *unrestored);
