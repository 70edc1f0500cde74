/* Everything that attaching to one process will do, worked out before the process is touched. */
#pragma once

#include "memattach/arch/sites.h"
#include "memattach/inject/imports.h"
#include "memattach/inject/injection.h"
#include "memattach/inject/survey.h"
#include "memattach/ruby/vm.h"
#include "memattach/session/budget.h"

/* It points into itself, so it cannot be copied. */
struct plan {
    const struct process *process;
    const struct settings *settings;
    struct survey survey;
    struct ruby ruby;
    struct probe *probes[PROBE_LIMIT + 1]; /* each after its base, and then null */

    /* Found by the first probe. */
    struct ruby_vm vm;
    struct ruby_sites sites;
    uint64_t thread_pointer; /* the main thread's, once the process is stopped */

    struct budget budget;
    struct injection injection;
    struct VEC(struct import_hook) library_hooks; /* of all probes */
    struct imports *imports;                      /* null if there are none */
};

/* `plan` starts zeroed, and after a failure holds what was found so far. The other arguments must
 * outlive it. */
MUST_CHECK struct error *plan_make(struct plan *plan, const struct process *process,
                                   const struct settings *settings);
/* The last part, which needs the process stopped. It too changes nothing. */
MUST_CHECK struct error *plan_complete(struct plan *plan, struct tracee *tracee);
/* Stops the process for a moment, to see if the plan could be carried out. */
MUST_CHECK struct error *plan_rehearse(struct plan *plan);
void plan_deinit(struct plan *plan);
