/* The reachable objects of one snapshot, counted by path. It outlives the graph, and its size
 * follows the number of paths. */
#pragma once

#include "memattach/analysis/paths.h"

/* The objects of one path, class and site. The texts belong to the paths. */
struct census_row {
    uint32_t path, line;
    const char *class_name, *file; /* the second is null if the site is not known */
    uint64_t objects, bytes;       /* used bytes */
};

struct census {
    struct VEC(struct path_total) totals; /* by path, for those that were known by then */
    struct VEC(struct census_row) rows;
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
