/* The descendants of the profiled processes, as they come and go. */
#pragma once

#include "memattach/os/proc/process.h"

enum kinship {
    KIN_UNKNOWN,
    KIN_STRANGER,
    KIN_WAITING, /* a descendant that is not attached, and may yet be */
    KIN_SETTLED, /* attached, or given up on */
};

struct relative {
    pid_t pid, parent;
    enum kinship kinship;
    int attempts;
    bool is_new_fork; /* for the caller to clear */
};

struct family VEC(struct relative); /* every process in sight, in order of PID */

/* Looks only at processes that are new since the last call. `roots` count as settled members. */
MUST_CHECK struct error *family_update(struct family *family, const struct id_list *roots);
struct relative *family_find(const struct family *family, pid_t pid);
