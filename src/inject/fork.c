#include "memattach/inject/fork.h"
#include "memattach/base/scope.h"
#include "padding.h"
#include "zombies.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define LIKELY_NUMBER 10

struct error *fork_prepare(const struct process *process, const struct maps *maps, uint64_t *stub)
{
    /* Our copy could become the init of that namespace, which would end with it. */
    char own[64], for_children[64];
    proc_read_link(process->pid, "ns/pid", own, sizeof(own));
    proc_read_link(process->pid, "ns/pid_for_children", for_children, sizeof(for_children));
    if (strcmp(own, for_children) != 0)
        return error_new("it has arranged for its children to start in another PID namespace, and "
                         "a snapshot needs a child. Take one of such a child instead");
    return padding_find(&process->memory, maps, stub);
}

static struct error *check(const struct remote *remote, bool allow_seccomp)
{
    if (remote->filters.unreadable && !allow_seccomp)
        return error_new("it has a seccomp filter that memattach cannot read, and a filter that "
                         "forbids clone or wait4 could kill it. Docker's default allows them: pass "
                         "--allow-seccomp if this one does, or run memattach on the host as root, "
                         "where it reads the filter");
    /* The copy inherits the filter, and makes all but the first. */
    const struct system_call calls[] = {
        zombie_reaping(LIKELY_NUMBER),
        SYSTEM_CALL(exit, 0),
        SYSTEM_CALL(close, LIKELY_NUMBER),
        SYSTEM_CALL(mprotect, remote->stub & ~(PAGE_BYTES - 1), PAGE_BYTES, PROT_READ),
        SYSTEM_CALL(mmap, 0, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                    UINT64_MAX),
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        TRY(remote_check(remote, calls[i]));
    return NULL;
}

/* A filter that cannot be read may deny the call that reaps, so that is tried on no process first.
 */
static struct error *rehearse(struct tracee *tracee, uint64_t stub, bool allow_seccomp)
{
    struct remote remote;
    struct error *error = remote_begin(&remote, tracee, stub);
    if (!error)
        error = check(&remote, allow_seccomp);
    if (!error && remote.filters.unreadable)
        error = remote_call(&remote, zombie_reaping(INT_MAX), NULL);
    if (error && error->system_code == ECHILD) {
        error_destroy(error);
        error = NULL;
    }
    error_keep_first(&error, remote_end(&remote));
    return error;
}

struct error *fork_stopped(struct tracee *tracee, uint64_t stub, bool allow_seccomp, pid_t *id,
                           uint64_t *syscall_at)
{
    TRY(rehearse(tracee, stub, allow_seccomp));
    struct remote remote;
    struct error *error = remote_begin(&remote, tracee, stub);
    if (!error)
        error = remote_fork(&remote);
    *id = remote.child;
    *syscall_at = remote_entry(&remote);
    int reason = error ? error->system_code : 0;
    if (reason == EAGAIN || reason == ENOMEM) {
        error_destroy(error);
        error =
            error_new("it cannot fork: %s",
                      reason == EAGAIN
                          ? "it is at a limit on processes. Raise that (prlimit --nproc, pids.max)"
                          : "the kernel will not promise memory for a copy. Free some, or see "
                            "vm.overcommit_memory");
    }
    error_keep_first(&error, remote_end(&remote));
    return error;
}
