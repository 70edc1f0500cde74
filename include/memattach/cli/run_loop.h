/* The loop of every command that stays attached: signals, the clock, intervals and the report. */
#pragma once

#include "memattach/cli/options.h"
#include "memattach/cli/progress.h"

#include "memattach/session/session.h"
#include "memattach/snapshot/snapshot.h"

#include <signal.h>
#include <sys/signalfd.h>

struct run_loop {
    const struct options *options;
    struct session *session;
    sigset_t original_mask;
    int signals; /* a signalfd */
    double started, next_tick, next_interval;
    bool has_targets;      /* as of the last tick */
    bool is_ending;        /* by the duration, a signal, a key or `memattach detach` */
    bool in_overtime;      /* while the command sets this, the duration does not end the loop */
    size_t lost_intervals; /* whose profiles could not be written */
    struct progress progress;
};

/* Blocks the signals that end a program, and `signals` (ending with 0), so that none arrives in the
 * middle of an attach. run_loop_wait() reads them. `loop` starts zeroed. */
MUST_CHECK struct error *run_loop_init(struct run_loop *loop, const struct options *options,
                                       const int *signals);
/* Restores whatever is still attached. */
void run_loop_deinit(struct run_loop *loop);

/* Attaches, says so with `how_to_end` if there is no duration, and starts the clock. */
MUST_CHECK struct error *run_loop_start(struct run_loop *loop, const char *how_to_end);
/* For a command that attaches by itself. */
void run_loop_start_clock(struct run_loop *loop);

static inline bool run_loop_continues(const struct run_loop *loop)
{
    return loop->has_targets && !loop->is_ending;
}

/* One turn: run_loop_wait(), then run_loop_advance(). SIGTSTP suspends memattach, and any other
 * signal ends the loop. */
MUST_CHECK struct error *run_loop_step(struct run_loop *loop);
/* Sleeps until a signal, input on `fd` (unless -1) or the next tick. Returns the signal, or zeros.
 */
struct signalfd_siginfo run_loop_wait(struct run_loop *loop, int fd);
/* Does what is due: ending the loop, the session's tick, an interval's profile. */
MUST_CHECK struct error *run_loop_advance(struct run_loop *loop);

/* Forces a GC if --gc was given, and restores the targets. */
MUST_CHECK struct error *run_loop_restore(struct run_loop *loop);
/* Writes the last profile, even if restoring has failed. Consumes that error. */
MUST_CHECK struct error *run_loop_report(struct run_loop *loop, struct error *unrestored);
/* Consumes both errors: returns the graver one, and prints the other. */
MUST_CHECK struct error *run_loop_outcome(struct error *unwritten, struct error *unrestored);

/* For the commands that take snapshots. A signal cancels one, and stays for run_loop_wait(). */
struct snapshot_options run_loop_snapshot_options(struct run_loop *loop);
/* Profiles the one process for the duration, so that objects get sites, and stays attached. */
MUST_CHECK struct error *profile_before_snapshot(struct run_loop *loop);
/* Prints whether another memattach supplied allocation sites, if one was asked. */
void notice_snapshot_sites(const struct snapshot_result *result);
