/* An object dominates those that cannot be reached from the roots but through it. */
#pragma once

#include "memattach/model/heap.h"

/* Reachable nodes are numbered so that each comes after its dominator. Number 0 is the root. */
struct dominators {
    uint32_t count;
    uint32_t *node;      /* by number */
    uint32_t *dominator; /* by number: the number of the nearest one */
};

/* `tree` starts zeroed, and needs dominators_deinit() also after an error. */
MUST_CHECK struct error *dominators_init(struct dominators *tree, const struct heap *heap);
void dominators_deinit(struct dominators *tree);
