/* The paths that keep some objects alive. */
#pragma once

#include "memattach/analysis/census.h"

struct why_path {
    uint32_t path;
    uint32_t example;        /* a node */
    uint64_t objects, bytes; /* their own memsize */
};

enum why_target {
    WHY_CLASS,
    WHY_SITE,
    WHY_ADDRESS
};

struct why {
    const struct heap *heap;
    const char *target;
    enum why_target kind;
    struct paths paths;
    struct census census;
    struct VEC(struct why_path) found; /* the most objects first */
    uint64_t objects, bytes, garbage_objects;
    struct VEC(const char *) near_names; /* if no class matched, some with a similar name */
};

/* "0x7f12" is an address, "cart.rb:12" is a site in any file whose path ends so, and the rest is a
 * class. */
enum why_target why_target_of(const char *target);
/* `why` starts zeroed, and needs why_deinit() also after an error. */
MUST_CHECK struct error *why_init(struct why *why, const struct heap *heap, const char *target);
void why_deinit(struct why *why);
/* The path in full. It is malloc'ed, or null. */
char *why_describe(const struct why *why, const struct why_path *found);
/* The facts of the steps of a path, the last step first. */
struct holder_facts why_facts(const struct why *why, const struct why_path *found);
