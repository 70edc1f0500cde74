/* Restores a process, whichever memattach patched it. */
#pragma once

#include "memattach/os/proc/process.h"
#include "memattach/session/settings.h"

struct detachment {
    int asked;       /* the PID of the profiler that was asked to finish, or 0 */
    bool removed;    /* something was left for us to remove */
    size_t children; /* forked processes that were restored as well */
};

MUST_CHECK struct error *session_detach(const struct process *process,
                                        const struct settings *settings,
                                        struct detachment *detachment);
