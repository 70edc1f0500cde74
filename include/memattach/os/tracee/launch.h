/* Starts a program as our tracee, and follows it through wrappers that fork or exec. Our death
 * only ends the following. Its orphans become our children. */
#pragma once

#include "memattach/os/tracee/tracee.h"

enum follow_mode {
    FOLLOW_ALL,   /* its execs, and its new threads and children */
    FOLLOW_STEPS, /* those, and each system call */
    FOLLOW_EXECS,
    FOLLOW_NO_MORE,
};

struct follower {
    struct thread thread;
    enum follow_mode mode;
    void *note; /* the observer's */
};

struct launch_observer {
    /* Each may change the follower's mode. */
    void (*executed)(void *context, struct follower *follower, uint64_t entry);
    /* True if it has itself let the thread go on, with tracee_resume(). */
    bool (*stepped)(void *context, struct follower *follower, const struct registers *registers);
    void (*left)(void *context, struct follower *follower);
    void *context;
};

struct launch {
    pid_t child;
    struct VEC(struct follower) followers;
    struct launch_observer observer;
    int failure_pipe;
};

/* The program starts with `signal_mask`. `launch` starts zeroed, but for its observer. */
MUST_CHECK struct error *launch_start(struct launch *launch, char *const *arguments,
                                      const sigset_t *signal_mask);
/* Handles the stops that have happened and reaps orphans, without blocking. SIGCHLD announces the
 * next. */
MUST_CHECK struct error *launch_poll(struct launch *launch);
/* Lets every follower go, at its next stop. */
void launch_let_go(struct launch *launch);
/* Whether the child has ended, and how. It is not reaped, so its PID stays its own. */
bool launch_has_ended(const struct launch *launch, siginfo_t *ending);
/* Null unless the child has ended because the program could not be started. */
MUST_CHECK struct error *launch_failure(const struct launch *launch, const char *program);
void launch_deinit(struct launch *launch);
