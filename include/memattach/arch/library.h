/* Leads calls of a library's functions to wrappers, by journalling patches and writing thunks.
 *
 * A wrapper is the agent's assembly. It is entered as the function would be, and the port tells it
 * the true callee in a register. It may call that or jump to it, and must do so when the switch is
 * off too. The callee may lie in our own code, so it is to be entered before the thread leaves
 * that.
 */
#pragma once

#include "memattach/arch/stubs.h"

struct library {
    struct image image;
    struct stub_area area;
    struct VEC(struct range) slack; /* mapped, but part of no segment, so a patch may go there */
};

struct slot_hook {
    uint64_t slot, wrapper;
};

struct slot_hooks VEC(struct slot_hook); /* in order of slot */

/* Patches each call and jump through these GOT slots, the PLT's included, and never a slot itself.
 * Adds to `calls` the number patched, and to `missed` that of the slots which have some left. */
MUST_CHECK struct error *library_hook_slots(struct library *library, const struct slot_hooks *hooks,
                                            size_t *calls, size_t *missed);

struct function_hook {
    uint64_t entry;                 /* the function's address */
    uint64_t wrapper;               /* where it will run, in the injection's code */
    struct objects_template filter; /* zeros, or code that runs inline and leads to the wrapper */
    bool ignores_null;              /* calls with a null first argument need not be seen */
};

/* Replaces the first instructions of one of its own functions, if they can be moved. */
MUST_CHECK struct error *library_hook_entry(struct library *library,
                                            const struct function_hook *hook, bool *hooked);
