/* Adds the tables of profiles into a new one. */
#pragma once

#include "memattach/model/profile.h"

struct adder {
    struct profile *sum;
    struct intern_table sites, frames, stacks, warnings; /* ids are indexes in the sum */
    /* Where the sites, frames and stacks of the part that was added last went. */
    struct VEC(uint32_t) site_map, frame_map, stack_map;
    struct adder *native; /* once a part has blocks from malloc */
};

/* The sum starts with the description of `first`, and no counts. */
MUST_CHECK struct error *adder_init(struct adder *adder, const struct profile *first);
void adder_deinit(struct adder *adder);

/* Adds all but the time line and the duration. `prefix` goes before each warning. */
MUST_CHECK struct error *adder_add(struct adder *adder, const struct profile *part,
                                   const char *prefix);
/* Adds a warning, unless the sum has it already. */
MUST_CHECK struct error *adder_warn(struct adder *adder, const char *code, const char *prefix,
                                    const char *message);
/* Hands over the sum, whose description must be complete. */
MUST_CHECK struct error *adder_finish(struct adder *adder, struct profile **sum);

/* Where on a shared time line each part starts, given in order of `started_at`, with the gaps
 * between them left out. Returns the length of the whole. */
double adder_place_in_time(struct profile *const *parts, size_t count, double *offsets);

/* intervals.c: one profile from two or more intervals of an attach, given in order of time. */
MUST_CHECK struct error *intervals_join(struct profile *const *intervals, size_t count,
                                        struct profile **joined);
