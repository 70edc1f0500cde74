#include "zombies.h"
#include "memattach/base/scope.h"

#include <sys/wait.h>

/* No library forks a child that sends no signal at its end, unless that child goes on to work. */
static bool is_abandoned_copy(pid_t parent, pid_t id, struct proc_status *status)
{
    struct proc_stat stat;
    if (!proc_read_stat(id, &stat) || stat.parent != parent || !stat.forked_only ||
        stat.exit_signal)
        return false;
    *status = proc_status_of(id);
    return !status->tracer && (stat.dying || (status->state == 'R' && !stat.has_run));
}

struct error *zombies_find(pid_t parent, struct id_list *copies)
{
    AUTO(vec_deinit) struct id_list children = {0};
    struct proc_status status;
    TRY(proc_list_possible_children(parent, &children));
    VEC_EACH (child, &children)
        if (is_abandoned_copy(parent, *child, &status))
            TRY(VEC_PUSH(copies, *child));
    return NULL;
}

struct system_call zombie_reaping(pid_t inner_id)
{
    return SYSTEM_CALL(wait4, (uint64_t)inner_id, 0, WNOHANG | __WCLONE, 0);
}

struct error *zombie_reap(struct remote *remote, pid_t copy, bool allow_seccomp)
{
    struct proc_status status;
    if (!is_abandoned_copy(remote->tracee->process->pid, copy, &status))
        return NULL;
    if (status.state != 'Z')
        return error_of(ERROR_AGAIN, "its forked copy, process %d, has not ended yet", copy);
    if (!allow_seccomp)
        TRY(seccomp_require_known(&remote->filters, "wait4"));
    return remote_call(remote, zombie_reaping(status.inner_id), NULL);
}
