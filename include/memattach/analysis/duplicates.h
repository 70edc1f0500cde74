/* Strings with the same contents and encoding, and what the copies cost. */
#pragma once

#include "memattach/model/heap.h"

#define MOST_DUPLICATE_PATHS 3

struct duplicate_group {
    uint32_t example; /* a node */
    uint32_t copies;
    uint64_t wasted_bytes; /* of all the copies but the largest */
    uint32_t path_count;   /* on which there are copies */
    struct duplicate_paths {
        struct duplicate_path {
            uint32_t path, copies;
        } items[MOST_DUPLICATE_PATHS];
        size_t count;
    } paths; /* those with most */
};

struct duplicates {
    struct VEC(struct duplicate_group) groups; /* the most wasteful first */
    uint64_t copies, wasted_bytes;             /* beyond the first of each group */
};

/* `duplicates` starts zeroed, and needs its groups freed also after an error. It adds the wasted
 * bytes to `by_path`. */
MUST_CHECK struct error *duplicates_find(struct duplicates *duplicates, const struct heap *heap,
                                         const uint32_t *path_of_node, uint64_t *by_path);
