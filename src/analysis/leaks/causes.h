/* From a line that allocates to the application's line above it, by a profile's stacks. */
#pragma once

#include "memattach/model/verdict.h"

/* Starts as `{.profile = profile}`, where null has no stacks. It is built at its first use. */
struct stack_index {
    const struct profile *profile;
    struct intern_table places;
    struct VEC(uint32_t) first_of_place; /* these two hold the index of a stack plus 1, or 0 */
    uint32_t *next_of_stack;
};

void stack_index_deinit(struct stack_index *index);

/* Which of a site's objects or blocks the stack should be typical of. */
enum population {
    OF_SURVIVORS,
    OF_ALL,
};

struct origin_trace {
    const struct profile *profile;
    const struct profile_stack *stack; /* null if none was taken */
    struct finding_cause cause;
    uint64_t allocated; /* of that class at that site */
};

/* The cause is the site itself if that is the application's. Otherwise it is the application's line
 * that most of the site's stacks pass through. */
MUST_CHECK struct error *trace_origin(struct stack_index *index, const struct finding_part *site,
                                      enum population population, struct origin_trace *origin);
