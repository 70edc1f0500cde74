/* Forks a process without its knowledge: it gets no SIGCHLD, no ordinary wait sees the child, and
 * no handler of libc's or Ruby's runs. inject/removal.h reaps the zombie that the copy becomes. */
#pragma once

#include "memattach/inject/survey.h"
#include "memattach/tracee/copy.h"

/* Checks what can be checked before the stop, and finds a place for the stub. */
MUST_CHECK struct error *fork_prepare(const struct process *process, const struct maps *maps,
                                      uint64_t *stub);
/* The copy has only the main thread. `id` is set once there is one, even if this then fails, and is
 * for copy_adopt(), as is `syscall_at`. */
MUST_CHECK struct error *fork_stopped(struct tracee *tracee, uint64_t stub, bool allow_seccomp,
                                      pid_t *id, uint64_t *syscall_at);
