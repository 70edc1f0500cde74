/* Forks a process without its knowledge: it gets no SIGCHLD, no ordinary wait sees the child, and
 * no handler of libc's or Ruby's runs. inject/removal.h reaps the zombie that the copy becomes. */
#pragma once

#include "memattach/inject/survey.h"
#include "memattach/os/tracee/copy.h"

/* Starts zeroed but for `allow_seccomp`, and serves every try at one process. */
struct fork_plan {
    bool allow_seccomp;
    uint64_t stub;
    /* The copy shares the table of descriptors, and leaves it with one close_range. Where that call
     * is missing or forbidden, it gets a table of its own, and closes them one by one. */
    bool lacks_close_range;
};

/* Checks what can be checked before the stop, and finds a place for the stub. */
MUST_CHECK struct error *fork_prepare(struct fork_plan *plan, const struct process *process,
                                      const struct maps *maps);
/* The copy has only the main thread. It starts zeroed, and needs copy_end() even if this fails. */
MUST_CHECK struct error *fork_stopped(struct fork_plan *plan, struct tracee *tracee,
                                      struct copy *copy);
/* For after the stop. ERROR_AGAIN if the plan has changed, and calls for another fork. */
MUST_CHECK struct error *fork_finish(struct fork_plan *plan, struct copy *copy);
