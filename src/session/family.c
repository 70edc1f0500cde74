#include "memattach/session/family.h"
#include "memattach/base/scope.h"

static int compare_relatives(const void *left, const void *right)
{
    return COMPARE(((const struct relative *)left)->pid, ((const struct relative *)right)->pid);
}

struct relative *family_find(const struct family *family, pid_t pid)
{
    return VEC_FIND(family, &(struct relative){.pid = pid}, compare_relatives);
}

/* PIDs wrap around, so a child may come before its parent. */
static void trace_descent(struct family *family)
{
    for (bool changed = true; changed;) {
        changed = false;
        VEC_EACH (relative, family) {
            const struct relative *parent = relative->relation == RELATION_UNKNOWN
                                                ? family_find(family, relative->parent)
                                                : NULL;
            if (parent && parent->relation >= RELATION_PENDING && relative->pid != getpid()) {
                relative->relation = RELATION_PENDING;
                changed = true;
            }
        }
    }
    VEC_EACH (relative, family)
        if (relative->relation == RELATION_UNKNOWN)
            relative->relation = RELATION_NONE;
}

struct error *family_update(struct family *family, const struct id_list *roots)
{
    AUTO(vec_deinit) struct id_list pids = {0};
    AUTO(vec_deinit) struct family now = {0};
    TRY(proc_list_processes(&pids));
    VEC_EACH (pid, &pids) {
        const struct relative *known = family_find(family, *pid);
        struct proc_stat stat;
        if (known)
            TRY(VEC_PUSH(&now, *known));
        else if (proc_read_stat(*pid, &stat))
            TRY(VEC_PUSH(&now, (struct relative){.pid = *pid,
                                                 .parent = stat.parent,
                                                 .is_new_fork = stat.forked_only}));
    }
    VEC_SORT(&now, compare_relatives);
    VEC_EACH (pid, roots) {
        struct relative *root = family_find(&now, *pid);
        if (root)
            root->relation = RELATION_HANDLED;
    }
    trace_descent(&now);

    SWAP(*family, now);
    return NULL;
}
