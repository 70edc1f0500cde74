#include "exhibit.h"

#include "memattach/analysis/dominators.h"

#include <string.h>

#define MOST_OBJECTS 60000
#define MOST_STEPS_UP 64
#define REFERENCES_FOLLOWED 20

static struct error *allocate(uint32_t **array, size_t count, int fill)
{
    *array = reallocarray(NULL, count, sizeof(**array));
    if (!*array)
        return error_no_memory();
    memset(*array, fill, count * sizeof(**array));
    return NULL;
}

static struct error *weigh(struct exhibit *exhibit)
{
    const struct heap *heap = exhibit->heap;
    AUTO(dominators_deinit) struct dominators tree = {0};
    TRY(dominators_init(&tree, heap));
    TRY(allocate(&exhibit->retained_objects, heap->nodes.count, 0));
    exhibit->retained_bytes = calloc(heap->nodes.count, sizeof(*exhibit->retained_bytes));
    if (!exhibit->retained_bytes)
        return error_no_memory();
    for (uint32_t number = tree.count; --number;) {
        uint32_t node = tree.node[number], above = tree.node[tree.dominator[number]];
        exhibit->retained_bytes[node] += heap->nodes.items[node].bytes;
        exhibit->retained_objects[node] += heap->nodes.items[node].address != 0;
        exhibit->retained_bytes[above] += exhibit->retained_bytes[node];
        exhibit->retained_objects[above] += exhibit->retained_objects[node];
    }
    return NULL;
}

/* Object, and the living threads. */
static bool starts_a_path(const struct exhibit *exhibit, uint32_t node)
{
    const struct paths *paths = &exhibit->inventory->paths;
    uint32_t path = exhibit->path_of[node];
    if (path == HEAP_NONE)
        return false;
    const struct step *step = &paths->steps.items[path];
    return (step->kind == STEP_THREAD || (step->kind == STEP_MODULE && !step->parent)) &&
           paths_end_at(paths, path, exhibit->heap, node);
}

/* A search along the edges that the paths took: to the next step, to a hidden part, which has the
 * path of its owner, or on through a chain whose steps repeat. Only when these run out does any
 * other edge count. */
static struct error *find_holders(struct exhibit *exhibit)
{
    const struct heap *heap = exhibit->heap;
    const struct step *steps = exhibit->inventory->paths.steps.items;
    AUTO(vec_deinit) struct VEC(uint32_t) queue = {0};
    TRY(VEC_RESERVE(&queue, heap->nodes.count));
    TRY(VEC_PUSH(&queue, heap->root));
    exhibit->holder[heap->root] = heap->root;
    for (uint32_t node = 0; node < heap->root; node++)
        if (starts_a_path(exhibit, node)) {
            exhibit->holder[node] = heap->root;
            TRY(VEC_PUSH(&queue, node));
        }
    for (size_t strict = 0, loose = 0; loose < queue.count;) {
        bool is_strict = strict < queue.count;
        uint32_t from = queue.items[is_strict ? strict++ : loose++];
        uint32_t above = exhibit->path_of[from];
        HEAP_EACH_EDGE (edge, heap, from) {
            uint32_t path = exhibit->path_of[edge->to];
            exhibit->referrers[edge->to] += is_strict && from != heap->root;
            if (exhibit->holder[edge->to] != HEAP_NONE ||
                (is_strict && path != above && steps[path].parent != above && !steps[path].repeats))
                continue;
            exhibit->holder[edge->to] = from;
            TRY(VEC_PUSH(&queue, edge->to));
        }
    }
    return NULL;
}

struct error *exhibit_init(struct exhibit *exhibit)
{
    size_t count = exhibit->heap->nodes.count;
    TRY(weigh(exhibit));
    /* The paths are all known by now, so this only looks them up. */
    TRY(paths_assign(&exhibit->inventory->paths, exhibit->heap, &exhibit->path_of));
    TRY(allocate(&exhibit->holder, count, 0xff));
    TRY(allocate(&exhibit->referrers, count, 0));
    TRY(find_holders(exhibit));
    return allocate(&exhibit->place, count, 0xff);
}

void exhibit_deinit(struct exhibit *exhibit)
{
    free(exhibit->path_of);
    free(exhibit->holder);
    free(exhibit->referrers);
    free(exhibit->retained_objects);
    free(exhibit->retained_bytes);
    free(exhibit->place);
    vec_deinit(&exhibit->chosen);
}

void shortlist_offer(struct shortlist *list, const struct exhibit *exhibit, uint32_t node)
{
    struct weighed item = {node, exhibit->retained_bytes[node]};
    size_t at = list->count;
    list->offered++;
    while (at && list->items[at - 1].bytes < item.bytes)
        at--;
    if (at == list->room)
        return;
    list->count = MIN(list->count + 1, list->room);
    memmove(&list->items[at + 1], &list->items[at], (list->count - 1 - at) * sizeof(item));
    list->items[at] = item;
}

static bool is_new(const struct exhibit *exhibit, uint32_t node)
{
    return node != exhibit->heap->root && exhibit->place[node] == HEAP_NONE &&
           exhibit->chosen.count < MOST_OBJECTS;
}

static struct error *choose_with_holders(struct exhibit *exhibit, uint32_t node)
{
    for (size_t steps = 0; steps < MOST_STEPS_UP && is_new(exhibit, node); steps++) {
        exhibit->place[node] = (uint32_t)exhibit->chosen.count;
        TRY(VEC_PUSH(&exhibit->chosen, node));
        node = exhibit->holder[node];
    }
    return NULL;
}

/* Through a class or the VM's code, every object leads to the whole program. */
static bool leads_away(const struct heap *heap, uint32_t node)
{
    const struct heap_kind *kind = heap_kind_of(heap, node);
    return heap_is_module(kind) || kind->type == HEAP_ICLASS ||
           (kind->type == HEAP_IMEMO && strcmp(kind->detail, "env") != 0 &&
            strcmp(kind->detail, "fields") != 0);
}

struct error *exhibit_choose(struct exhibit *exhibit, const struct shortlist *members,
                             size_t budget)
{
    AUTO(vec_deinit) struct VEC(uint32_t) stack = {0};
    for (size_t i = 0; i < members->count; i++)
        TRY(choose_with_holders(exhibit, members->items[i].node));
    for (size_t i = members->count; i--;)
        TRY(VEC_PUSH(&stack, members->items[i].node));

    /* Depth first, so that a few members can be followed to their ends. */
    for (size_t end = exhibit->chosen.count + budget; stack.count && exhibit->chosen.count < end;) {
        uint32_t from = stack.items[--stack.count];
        struct shortlist below = {.room = REFERENCES_FOLLOWED};
        HEAP_EACH_EDGE (edge, exhibit->heap, from)
            if (exhibit_shows_edge(exhibit, from, edge))
                shortlist_offer(&below, exhibit, edge->to);
        for (size_t i = below.count; i--;) {
            uint32_t node = below.items[i].node;
            if (is_new(exhibit, node) && !leads_away(exhibit->heap, node))
                TRY(VEC_PUSH(&stack, node));
            TRY(choose_with_holders(exhibit, node));
        }
    }
    return NULL;
}
