/* Asks a thread's seccomp filters about a system call, because trying it could kill the process. */
#pragma once

#include "memattach/os/tracee/tracee.h"

#include <linux/filter.h>

#ifndef SYS_close_range
#define SYS_close_range 436 /* Linux 5.9 */
#endif

struct seccomp_program VEC(struct sock_filter);

struct seccomp_filters {
    struct VEC(struct seccomp_program) programs;
    struct trial *trial; /* answers for a filter that is unreadable, but is ours too */
    const char *doubt;   /* why an unreadable one has no trial child */
    unsigned count;      /* as /proc tells it, from Linux 5.9 */
    bool unreadable;     /* there is a filter, and we lack the right to read it */
};

/* `filters` lasts no longer than the stop. A null `tracee` does without a trial child. */
MUST_CHECK struct error *seccomp_read(const struct tracee *tracee, const struct thread *thread,
                                      struct seccomp_filters *filters);
/* Quicker than seccomp_read(), for a thread known to have a filter. `filters` starts zeroed. */
MUST_CHECK struct error *seccomp_read_programs(const struct thread *thread,
                                               struct seccomp_filters *filters);
void seccomp_deinit(struct seccomp_filters *filters);

/* Null unless there is a filter that can be neither read nor tried. `calls` names those at stake.
 */
MUST_CHECK struct error *seccomp_require_known(const struct seccomp_filters *filters,
                                               const char *calls);
/* Null if every filter that can be read or tried lets the call through. `after` is the address that
 * follows the syscall instruction. */
MUST_CHECK struct error *seccomp_check(const struct seccomp_filters *filters,
                                       const struct system_call *call, uint64_t after);
/* Whether every thread is known to be allowed the call, from no address in particular. */
bool seccomp_allows_all_threads(const struct tracee *tracee, struct system_call call);
