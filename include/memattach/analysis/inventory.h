/* What one snapshot holds. Bytes are Ruby's `memsize`, which includes spare capacity. */
#pragma once

#include "memattach/analysis/duplicates.h"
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
    uint64_t duplicate_bytes;              /* wasted on copies of Strings */
    uint64_t stack_bytes;                  /* reserved for the VM stacks of Threads and Fibers */
    struct sharers sharers;
    struct holder_facts facts; /* those that matter */
};

/* The compiled methods, blocks and files of one gem. */
struct inventory_code {
    const char *gem; /* or "(application)", "(ruby)", "(other)" */
    uint64_t objects, bytes;
};

/* It points into the heap. Rows are of reachable objects, and the largest come first. */
struct inventory {
    const struct heap *heap;
    struct paths paths;
    struct census census;
    struct inventory_rows VEC(struct inventory_row) classes, sites;
    struct VEC(struct inventory_holder) holders;
    struct VEC(struct inventory_code) code;
    struct intern_table gems;
    struct duplicates duplicates;
    uint64_t objects, bytes, garbage_objects, garbage_bytes;

    /* By node. */
    uint32_t *path_of, *retained_objects;
    uint64_t *retained_bytes;
};

/* `inventory` starts zeroed, and needs inventory_deinit() also after an error. */
MUST_CHECK struct error *inventory_init(struct inventory *inventory, const struct heap *heap);
void inventory_deinit(struct inventory *inventory);
