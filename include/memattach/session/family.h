/* Tracks which processes descend from the profiled ones. */
#pragma once

#include "memattach/os/proc/process.h"

enum relation {
    RELATION_UNKNOWN,
    RELATION_NONE,
    RELATION_PENDING, /* a descendant that is not attached, and may yet be */
    RELATION_HANDLED, /* attached, or refused for good */
};

struct relative {
    pid_t pid, parent;
    enum relation relation;
    int attempts;
    double due_at;    /* when a watch next looks at it */
    bool is_new_fork; /* for the caller to clear */
};

struct family VEC(struct relative); /* every visible process, in order of PID */

/* Looks only at processes that are new since the last call. `roots` count as members that are
 * already handled. */
MUST_CHECK struct error *family_update(struct family *family, const struct id_list *roots);
struct relative *family_find(const struct family *family, pid_t pid);
