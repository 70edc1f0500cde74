/* A child of ours that tries system calls in the place of a process whose seccomp filter we share.
 * The filter judges each call, and the kernel never makes it. */
#pragma once

#include "memattach/os/tracee/seccomp.h"

/* Sets `stand_in` or `doubt` in the tracee. Call it before the pause, since it forks. */
void stand_in_start(struct tracee *tracee);
void stand_in_end(struct tracee *tracee);

/* Whether it speaks for a thread of the tracee that has this many filters. */
bool stand_in_covers(const struct tracee *tracee, unsigned filter_count);
/* Whether it does, and was allowed restart_syscall. */
bool stand_in_may_restart(const struct tracee *tracee, unsigned filter_count);
/* `action` is SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO or SECCOMP_RET_KILL_PROCESS. */
MUST_CHECK struct error *stand_in_try(struct stand_in *stand_in, const struct system_call *call,
                                      uint32_t *action);
