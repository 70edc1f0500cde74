/* Gets every thread out of code that is about to vanish. */
#pragma once

#include "memattach/os/elf/image.h"
#include "memattach/os/proc/maps.h"
#include "memattach/os/tracee/tracee.h"
#include "memattach/protocol/journal.h"

struct stack_scan {
    struct range code;
    const struct journal *journal; /* for its wrappers and marks; null for a stub */
    const struct maps *maps;
    /* A signal frame whose thread has no further signal blocked has nearly always returned. Unless
     * this is set, it is taken to be live. */
    bool trust_signal_masks;
    const struct journal *prologues; /* or null: the insides of these patches count as `code` too */
};

/* Briefly runs threads that are in the code, and points wrappers' return addresses out of it.
 * `clear` is false if some thread can still get there. Nothing may lead into the code any more. */
MUST_CHECK struct error *stack_scan_evacuate(struct tracee *tracee,
                                             const struct stack_scan *stack_scan, bool *clear);
