/* Starts a program, and attaches to each Ruby that it becomes or starts, before that Ruby has run
 * any Ruby code. What a Ruby itself starts is left to `subprocesses`. */
#pragma once

#include "memattach/os/tracee/launch.h"
#include "memattach/session/session.h"

/* It points into itself, so it cannot be copied. */
struct runner {
    struct launch launch;
    struct session *session;
    struct settings settings;
    size_t attached, refused; /* the numbers of Rubies so far */
};

/* `runner` starts zeroed. */
MUST_CHECK struct error *runner_start(struct runner *runner, struct session *session,
                                      const struct settings *settings, char *const *arguments,
                                      const sigset_t *signal_mask);
/* Call it on SIGCHLD, and before each session_tick(). */
MUST_CHECK struct error *runner_poll(struct runner *runner);
/* Stops following the program. Call it before session_finish(), and go on polling. */
void runner_let_go(struct runner *runner);
void runner_deinit(struct runner *runner);
