/* Everything that attaching to one process will do, worked out before the process is touched. */
#pragma once

#include "memattach/inject/imports.h"
#include "memattach/inject/injection.h"
#include "memattach/inject/survey.h"
#include "memattach/protocol/objects.h"
#include "memattach/ruby/classic.h"
#include "memattach/session/budget.h"

/* It points into itself, so it cannot be copied. */
struct plan {
    const struct process *process;
    struct survey survey;
    struct ruby ruby;
    struct ruby_vm vm;
    struct classic_addresses classic; /* for Ruby 1.8.7 */
    struct ruby_sites sites;
    struct budget budget;
    uint64_t ring_bytes, queue_words;
    struct injection injection;
    struct imports *imports;    /* null unless library calls are hooked */
    struct native_plan *native; /* null without --native */
    bool is_trace, stubs_failed;
};

/* What follows the ring in our mapping of the shared region. */
static inline void *plan_after_ring(const struct plan *plan)
{
    return (char *)plan->injection.shared + plan->ring_bytes;
}

/* Starts the plan's injection, with an agent's image as its first code. */
MUST_CHECK struct error *place_agent(struct plan *plan, const struct settings *settings,
                                     const struct agent_image *image, size_t state_size);
/* Null if the image has no such part. */
const struct agent_part *agent_find_part(const struct agent_image *image, const char *name);

static inline const struct agent_part *plan_part(const char *name)
{
    return agent_find_part(&agent_probes_image, name);
}

static inline size_t agent_state_through(const char *name)
{
    return plan_part(name)->state + plan_part(name)->state_bytes - AGENT_CODE_BYTES;
}

/* `plan` starts zeroed, and after a failure holds what was found so far. */
MUST_CHECK struct error *plan_make(struct plan *plan, const struct process *process,
                                   const struct settings *settings);
/* The last part, which needs the process stopped. It too changes nothing. */
MUST_CHECK struct error *plan_complete(struct plan *plan, struct tracee *tracee);
/* Stops the process for a moment, to see if the plan could be carried out. */
MUST_CHECK struct error *plan_rehearse(struct plan *plan, const struct settings *settings);
void plan_deinit(struct plan *plan);
