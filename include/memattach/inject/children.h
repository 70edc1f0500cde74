/* Restores the processes that have inherited an injection by fork, wherever in the process tree
 * they now are. */
#pragma once

#include "memattach/os/proc/process.h"
#include "memattach/protocol/journal.h"

struct child_search {
    bool allow_seccomp;
    void (*notify)(const char *format, ...) PRINTF_LIKE(1, 2);
    /* The process that was injected. These identify a child whose memory cannot be read. */
    pid_t source;
    const char *source_name; /* as in proc_stat */
    double injected_at;      /* by clock_now(); -INFINITY if unknown */
};

/* Adds the number of restored processes to `restored`. Names each child that stays patched: the
 * first in the error, and the others, like those that only may have inherited it, through `notify`.
 */
MUST_CHECK struct error *children_restore(const struct child_search *search,
                                          const struct journal *journal, size_t *restored);
