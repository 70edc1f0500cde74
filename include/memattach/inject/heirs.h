/* Restores the processes that have inherited an injection by fork, wherever in the process tree
 * they now are. */
#pragma once

#include "memattach/os/proc/process.h"
#include "memattach/protocol/journal.h"

struct heir_search {
    bool allow_seccomp;
    void (*notify)(const char *format, ...) PRINTF_LIKE(1, 2);
    /* The process that was injected. These tell an heir that cannot be looked into. */
    pid_t source;
    const char *source_name; /* as in proc_stat */
    double injected_at;      /* by clock_now(); -INFINITY if unknown */
};

/* Adds their number to `restored`. Names each heir that stays patched: the first in the error, and
 * the others, like those that only may be heirs, through `notify`. */
MUST_CHECK struct error *heirs_restore(const struct heir_search *search,
                                       const struct journal *journal, size_t *restored);
