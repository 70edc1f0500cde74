/* The requests and jobs that allocations belong to. A context has a name, and many runs. */
#pragma once

#include "memattach/model/endpoints.h"
#include "memattach/tally/contexts.h"

struct context {
    bool is_job;
    /* A request is named by its route until it reaches a Rails action, and so is what it has
     * allocated by then. If a route has always led to one action, it gives its counts to that. */
    bool is_ambiguous;
    bool has_reached_action;
    uint32_t action;
    uint64_t runs, passed_on, largest_peak; /* in this interval */
};

struct open_run {
    uint32_t counted_in, charged_to; /* contexts; the second may be a route's usual action */
    uint32_t route;                  /* until the request has reached an action */
    uint32_t serial;                 /* its id, with a count of that id's uses above */
    uint64_t allocated_bytes;
    uint64_t live_bytes, peak_bytes; /* of its samples, scaled up */
};

/* Context 0 and run 0 are none. A zeroed one is empty. */
struct contexts {
    struct intern_table names;
    struct VEC(struct context) list; /* by the id of their names */
    struct endpoints routes;
    struct open_run runs[RING_RUNS + 1];
    struct context_options options;
};

#define OTHER_CONTEXT 1
#define OTHER_CONTEXTS "(other)"
#define RUN_ID_BITS 12
_Static_assert(RING_RUNS < 1 << RUN_ID_BITS, "serial");

void contexts_deinit(struct contexts *contexts);
void contexts_start_interval(struct contexts *contexts);
MUST_CHECK struct error *define_run(struct tally *tally, const struct ring_definition *definition,
                                    const char *texts);
/* `id` is from the agent, and may be anything. */
static inline struct open_run *run_with_id(struct contexts *contexts, uint64_t id)
{
    return &contexts->runs[id <= RING_RUNS ? id : 0];
}

/* For a sample that stands for `bytes`. The first gives the serial for the second. */
uint32_t credit_run(struct contexts *contexts, uint64_t id, uint64_t bytes);
void debit_run(struct contexts *contexts, uint32_t serial, uint64_t bytes);

/* The name that a profile gives to a context. */
const char *context_name(const struct contexts *contexts, uint32_t context);
MUST_CHECK struct error *fill_contexts(const struct contexts *contexts, struct profile *profile);
