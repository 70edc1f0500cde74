/* What one snapshot holds. Bytes are Ruby's `memsize`, which includes spare capacity. */
#pragma once

#include "memattach/analysis/sharing.h"

struct inventory_row {
    const char *class_name;
    const char *file; /* null in a row of a class */
    uint32_t line;
    uint64_t objects, bytes;
};

/* Each object counts towards the holders on its path, and so towards two only if one of them lies
 * within the other. */
struct inventory_holder {
    uint32_t path;
    uint64_t objects, bytes;               /* that would be freed with the holder */
    uint64_t shared_objects, shared_bytes; /* the rest: something else holds them too */
    struct sharers sharers;
};

/* It points into the heap. Rows are of reachable objects, and the largest come first. */
struct inventory {
    const struct heap *heap;
    struct paths paths;
    struct census census;
    struct inventory_rows VEC(struct inventory_row) classes, sites;
    struct VEC(struct inventory_holder) holders;
    uint64_t objects, bytes, garbage_objects, garbage_bytes;

    /* By node. */
    uint32_t *path_of, *retained_objects;
    uint64_t *retained_bytes;
};

/* `inventory` starts zeroed, and needs inventory_deinit() also after an error. */
MUST_CHECK struct error *inventory_init(struct inventory *inventory, const struct heap *heap);
void inventory_deinit(struct inventory *inventory);
