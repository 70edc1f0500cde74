/* The paths of one snapshot, object by object. */
#pragma once

#include "memattach/analysis/paths.h"

struct path_tree {
    uint32_t *holder;           /* by node: the one before it on its path; HEAP_NONE for garbage */
    struct VEC(uint32_t) order; /* the reachable nodes, each after its holder */
};

/* `tree` starts zeroed, and needs path_tree_deinit() also after an error. */
MUST_CHECK struct error *path_tree_init(struct path_tree *tree, const struct paths *paths,
                                        const struct heap *heap, const uint32_t *path_of_node);
void path_tree_deinit(struct path_tree *tree);
