/* Lengauer and Tarjan's algorithm with path compression, in O(E log N) for any graph. A linked list
 * may be millions deep, so nothing here recurses. All arrays are by depth-first number. */
#include "memattach/analysis/dominators.h"
#include "memattach/base/scope.h"

#include <string.h>

struct work {
    uint32_t *ancestor; /* starts as the parent in the depth-first tree */
    uint32_t *semi;
    uint32_t *best; /* the node of least `semi` on the compressed path to `ancestor` */
    uint32_t *sources_end, *sources;
};

static void work_deinit(struct work *work)
{
    free(work->ancestor);
    free(work->semi);
    free(work->best);
    free(work->sources_end);
    free(work->sources);
}

static void number_nodes(struct dominators *tree, const struct heap *heap, struct work *work,
                         uint32_t *numbers)
{
    uint32_t *cursor = work->semi;
    memset(numbers, 0xff, heap->nodes.count * sizeof(*numbers));
    numbers[heap->root] = 0;
    tree->node[0] = heap->root;
    tree->count = 1;
    cursor[0] = heap->nodes.items[heap->root].first_edge;
    work->ancestor[0] = HEAP_NONE;
    for (uint32_t at = 0; at != HEAP_NONE;) {
        if (cursor[at] == heap_edges_end(heap, tree->node[at])) {
            at = work->ancestor[at];
            continue;
        }
        uint32_t to = heap->edges.items[cursor[at]++].to;
        if (numbers[to] != HEAP_NONE)
            continue;
        work->ancestor[tree->count] = at;
        at = numbers[to] = tree->count++;
        tree->node[at] = to;
        cursor[at] = heap->nodes.items[to].first_edge;
    }
}

/* An edge from an earlier node settles its part of `semi` at once. Only the others are kept. */
static struct error *list_sources(const struct dominators *tree, const struct heap *heap,
                                  struct work *work, const uint32_t *numbers)
{
    TRY(ALLOCATE(work->sources_end, tree->count));
    for (uint32_t i = 0; i < tree->count; i++)
        work->semi[i] = i;
    for (uint32_t from = 0; from < tree->count; from++)
        HEAP_EACH_EDGE (edge, heap, tree->node[from]) {
            uint32_t to = numbers[edge->to];
            work->sources_end[to + 1] += from > to;
            work->semi[to] = MIN(work->semi[to], from);
        }
    for (uint32_t i = 0; i < tree->count; i++)
        work->sources_end[i + 1] += work->sources_end[i];
    TRY(ALLOCATE(work->sources, work->sources_end[tree->count]));
    for (uint32_t from = 0; from < tree->count; from++)
        HEAP_EACH_EDGE (edge, heap, tree->node[from])
            if (from > numbers[edge->to])
                work->sources[work->sources_end[numbers[edge->to]]++] = from;
    return NULL;
}

/* Nodes after `current` are linked to their parents. The way back down is kept by turning the
 * links round on the way up. */
static uint32_t evaluate(struct work *work, uint32_t node, uint32_t current)
{
    uint32_t below = HEAP_NONE;
    while (work->ancestor[node] > current) {
        uint32_t above = work->ancestor[node];
        work->ancestor[node] = below;
        below = node;
        node = above;
    }
    while (below != HEAP_NONE) {
        uint32_t next = work->ancestor[below];
        if (work->semi[work->best[node]] < work->semi[work->best[below]])
            work->best[below] = work->best[node];
        work->ancestor[below] = work->ancestor[node];
        node = below;
        below = next;
    }
    return work->best[node];
}

/* Until a node's dominator is known, that member links the nodes of one bucket. */
static void find_dominators(struct dominators *tree, struct work *work, uint32_t *buckets)
{
    memset(buckets, 0, tree->count * sizeof(*buckets));
    for (uint32_t at = tree->count; at--;) {
        for (uint32_t node = buckets[at], next; node; node = next) {
            uint32_t best = evaluate(work, node, at);
            next = tree->dominator[node];
            tree->dominator[node] = work->semi[best] < at ? best : at;
        }
        if (!at)
            break;
        for (uint32_t i = work->sources_end[at - 1]; i < work->sources_end[at]; i++) {
            uint32_t best = evaluate(work, work->sources[i], at);
            work->semi[at] = MIN(work->semi[at], work->semi[best]);
        }
        work->best[at] = at;
        tree->dominator[at] = buckets[work->semi[at]];
        buckets[work->semi[at]] = at;
    }
    for (uint32_t at = 1; at < tree->count; at++)
        if (tree->dominator[at] != work->semi[at])
            tree->dominator[at] = tree->dominator[tree->dominator[at]];
}

struct error *dominators_init(struct dominators *tree, const struct heap *heap)
{
    AUTO(work_deinit) struct work work = {0};
    AUTO_FREE uint32_t *scratch = NULL;
    uint32_t **arrays[] = {&tree->node, &tree->dominator, &work.ancestor,
                           &work.semi,  &work.best,       &scratch};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        TRY(ALLOCATE(*arrays[i], heap->nodes.count));
    number_nodes(tree, heap, &work, scratch);
    TRY(list_sources(tree, heap, &work, scratch));
    find_dominators(tree, &work, scratch);
    return NULL;
}

void dominators_deinit(struct dominators *tree)
{
    free(tree->node);
    free(tree->dominator);
    *tree = (struct dominators){0};
}
