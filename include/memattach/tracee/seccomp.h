/* Asks a thread's seccomp filters about a system call, because trying it could kill the process. */
#pragma once

#include "memattach/tracee/tracee.h"

#include <linux/filter.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436 /* Linux 5.9 */
#endif

struct system_call {
    const char *name;
    long number;
    uint64_t arguments[6];
};

#define SYSTEM_CALL(name, ...) ((struct system_call){#name, SYS_##name, {__VA_ARGS__}})

struct seccomp_program VEC(struct sock_filter);

struct seccomp_filters {
    struct VEC(struct seccomp_program) programs;
    unsigned count;  /* as /proc tells it, from Linux 5.9 */
    bool unreadable; /* there is a filter, and we lack the right to read it */
};

MUST_CHECK struct error *seccomp_read(const struct thread *thread, struct seccomp_filters *filters);
/* Quicker than seccomp_read(), for a thread known to have a filter. `filters` starts zeroed. */
MUST_CHECK struct error *seccomp_read_programs(const struct thread *thread,
                                               struct seccomp_filters *filters);
void seccomp_deinit(struct seccomp_filters *filters);

/* Null if every filter that could be read lets the call through. `after` is the address that
 * follows the syscall instruction. */
MUST_CHECK struct error *seccomp_check(const struct seccomp_filters *filters,
                                       const struct system_call *call, uint64_t after);
