/* The reachable objects of one snapshot, counted by path. It outlives the graph, and its size
 * follows the number of paths. */
#pragma once

#include "memattach/analysis/facts.h"

/* More objects than this on one path are the members of a collection, which is their holder. */
#define MOST_HOLDERS_ON_A_PATH 16

/* The objects of one path, class and site. The texts belong to the paths. */
struct census_row {
    uint32_t path, line;
    const char *class_name, *file; /* the second is null if the site is not known */
    uint64_t objects, bytes;       /* used bytes */
};

/* Another holder of what is on a path: a second collection with its members, or a copy that shares
 * its buffer. */
struct census_share {
    uint32_t path, other;
    const char *label; /* of the edge from `other`, or "" */
    uint64_t bytes;    /* that it reaches, on `path` and beyond */
};

/* An object with much below it, as it can be recognised in another snapshot unless it has moved. */
struct census_landmark {
    struct object_identity {
        uint64_t address, first_reference;
        const char *class_name;
    } identity;
    uint32_t path;
};

struct census {
    struct VEC(struct path_total) totals; /* by path, for those that were known by then */
    struct VEC(struct census_row) rows;
    struct VEC(struct census_share) shares;
    struct VEC(struct census_landmark) landmarks;
    struct facts facts;
    uint64_t objects, bytes; /* used bytes */
    struct heap_gaps gaps;
};

/* `census` starts zeroed, and needs census_deinit() also after an error. */
MUST_CHECK struct error *census_init(struct census *census, struct paths *paths,
                                     const struct heap *heap, const uint32_t *path_of_node);
/* The same, where the path of each node is not wanted. */
MUST_CHECK struct error *census_take(struct census *census, struct paths *paths,
                                     const struct heap *heap);
void census_deinit(struct census *census);

/* Of each kind of fact on the path or beyond it, the one that accounts for most bytes; and the
 * limit that applies to it. They point into the census. */
struct holder_facts census_facts(const struct census *census, const struct paths *paths,
                                 uint32_t path);

static inline bool census_is_member(const struct census *census, const struct paths *paths,
                                    uint32_t path)
{
    const struct step *step = &paths->steps.items[path];
    return step->kind == STEP_OBJECT &&
           (step->repeats || census->totals.items[path].ends > MOST_HOLDERS_ON_A_PATH);
}
