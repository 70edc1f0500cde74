#include "memattach/analysis/path_tree.h"
#include "memattach/base/scope.h"

/* Paths start at the class Object, and at each living thread. */
static bool starts_a_path(const struct paths *paths, uint32_t path, const struct heap *heap,
                          uint32_t node)
{
    if (path == HEAP_NONE)
        return false;
    const struct step *step = &paths->steps.items[path];
    return (step->kind == STEP_THREAD || (step->kind == STEP_MODULE && !step->parent)) &&
           paths_end_at(paths, path, heap, node);
}

/* To the next step, to a hidden part, which has the path of its owner, or on through a chain whose
 * steps repeat. */
static bool is_taken(const struct paths *paths, uint32_t from, uint32_t to)
{
    const struct step *step = &paths->steps.items[to];
    return to == from || step->parent == from || (step->repeats && paths_contain(paths, to, from));
}

/* Searches along the edges that the paths took. Only when these run out does any other edge count.
 */
struct error *path_tree_init(struct path_tree *tree, const struct paths *paths,
                             const struct heap *heap, const uint32_t *path_of_node)
{
    TRY(heap_allocate_none(&tree->holder, heap->nodes.count));
    TRY(VEC_RESERVE(&tree->order, heap->nodes.count));
    TRY(VEC_PUSH(&tree->order, heap->root));
    tree->holder[heap->root] = heap->root;
    for (uint32_t node = 0; node < heap->root; node++)
        if (starts_a_path(paths, path_of_node[node], heap, node)) {
            tree->holder[node] = heap->root;
            TRY(VEC_PUSH(&tree->order, node));
        }
    size_t reachable = 0;
    for (size_t node = 0; node < heap->nodes.count; node++)
        reachable += path_of_node[node] != HEAP_NONE;
    for (size_t strict = 0, loose = 0;
         loose < tree->order.count && tree->order.count < reachable;) {
        bool is_strict = strict < tree->order.count;
        uint32_t from = tree->order.items[is_strict ? strict++ : loose++];
        HEAP_EACH_EDGE (edge, heap, from) {
            if (tree->holder[edge->to] != HEAP_NONE ||
                (is_strict && !is_taken(paths, path_of_node[from], path_of_node[edge->to])))
                continue;
            tree->holder[edge->to] = from;
            TRY(VEC_PUSH(&tree->order, edge->to));
        }
    }
    return NULL;
}

void path_tree_deinit(struct path_tree *tree)
{
    free(tree->holder);
    vec_deinit(&tree->order);
}
