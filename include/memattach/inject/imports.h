/* Leads a process's calls of library functions to wrappers. It knows nothing of what they do.
 *
 * arch/library.h says how a wrapper is entered. A GOT slot is never written: each call through it
 * is patched to reach a thunk, which reads the slot at every call. Therefore:
 *
 *   - The dynamic linker still chooses the callee, with its versions, ifuncs and preloads.
 *   - A slot that is not yet bound binds as usual, beneath the wrapper, and nothing races with it.
 *   - Code that takes the function's address gets the true one, which outlives a detach. Calls
 *     through such a pointer are not seen, unless the function is hooked at its entry.
 */
#pragma once

#include "memattach/arch/library.h"
#include "memattach/inject/injection.h"

struct import_hook {
    const char *name; /* must outlive the imports */
    /* With an `entry`, the function's own first instructions are replaced, which catches every
     * call: direct, through a pointer, or from a library that is still being loaded. With none, or
     * if they cannot be moved, the calls through slots are hooked. */
    struct function_hook function;
    bool is_optional;  /* if its entry cannot be hooked, it is left alone and not counted */
    bool from_outside; /* leave alone the slots of a library that defines the function itself */
    bool may_yield;    /* its probe can do without it, where an earlier hook has the function */
    bool is_imported;  /* set once a library that does not define the function has a slot for it */
};

struct import_facts {
    size_t calls, entries; /* that are hooked */
    size_t late_libraries; /* loaded while attached; their calls before a refresh were not seen */
    size_t missed_slots;   /* that could not be hooked, for lack of space */
    size_t missed_entries; /* asked for, but hooked only through slots */
};

struct imports;

/* Adds patches to the injection's journal, and thunks after `code_used`, so it comes after the
 * wrappers are written and before injection_apply(). It changes nothing in the process. A function
 * that `program` itself exports is linked in, and so is hooked at its entry unasked. `hooks` is
 * copied; `injection` and `process` must outlive the result, and not move. */
MUST_CHECK struct error *imports_create(struct imports **imports, struct injection *injection,
                                        const struct process *process, const struct maps *maps,
                                        const struct image *program,
                                        const struct import_hook *hooks, size_t count);
/* Takes null too. The patches go with the rest of the journal: see inject/removal.h. */
void imports_destroy(struct imports *imports);

/* Hooks the libraries that have been loaded since. Call it at every tick while attached: it is
 * cheap, and stops the process only if there is something to patch. `pause` is then raised to that
 * stop's seconds. After an error the process is as safe as before, and a later call tries again. */
MUST_CHECK struct error *imports_refresh(struct imports *imports, double *pause);

struct import_facts imports_facts(const struct imports *imports);
/* Whether the function is hooked at its entry, or in some library other than its own. */
bool imports_has_caller(const struct imports *imports, const char *name);
