/* The part of a profile that --focus and --ignore leave. */
#pragma once

#include "memattach/model/profile.h"

/* The objects of one site and call stack. */
struct selected_path {
    const struct profile_site *site;
    const struct profile_stack *stack; /* null for objects without a stack */
    struct profile_counts counts;
    bool estimated;
};

struct selected_site {
    const struct profile_site *site;
    struct profile_counts counts;
    bool estimated; /* sampled, or chosen through sampled stacks */
};

/* Points into its profile. `sites` and `paths` are two divisions of the same objects. */
struct selection {
    const struct profile *profile;
    struct VEC(struct selected_site) sites;
    struct VEC(struct selected_path) paths;
    struct profile_counts totals;
    bool estimated;
    uint64_t undecided; /* allocated objects without a stack, which a frame might have matched */
};

/* Whether the stack is that of another context at the same line, as this one had no sample there.
 */
static inline bool stack_is_borrowed(const struct profile *profile,
                                     const struct selected_path *path)
{
    return path->stack && &profile->sites.items[path->stack->site] != path->site;
}

/* The patterns are POSIX extended regular expressions, or null. They are tried on the class, the
 * context, and the method, FILE and FILE:LINE of the site and each frame, with the whole and the
 * short path. `selection` starts zeroed, and needs selection_deinit() also after an error. */
MUST_CHECK struct error *selection_init(struct selection *selection, const struct profile *profile,
                                        const char *focus, const char *ignore);
void selection_deinit(struct selection *selection);
