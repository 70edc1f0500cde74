/* A child of ours that tries system calls in the place of a process whose seccomp filter we share.
 * The filter judges each call, and the kernel never makes it. */
#pragma once

#include "memattach/os/tracee/seccomp.h"

/* Sets `trial` or `doubt` in the tracee. Call it before the pause, since it forks. */
void trial_start(struct tracee *tracee);
void trial_end(struct tracee *tracee);

/* Whether the child's results hold for a thread of the tracee that has this many filters. */
bool trial_covers(const struct tracee *tracee, unsigned filter_count);
/* Whether they do, and the child was allowed restart_syscall. */
bool trial_may_restart(const struct tracee *tracee, unsigned filter_count);
/* `action` is SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO or SECCOMP_RET_KILL_PROCESS. */
MUST_CHECK struct error *trial_try(struct trial *trial, const struct system_call *call,
                                   uint32_t *action);
