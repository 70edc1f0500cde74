/* What the object browser says of each node: what it retains, and what holds it. */
#include "browser_choice.h"
#include "memattach/analysis/dominators.h"
#include "memattach/base/scope.h"

#include <string.h>

static struct error *allocate(uint32_t **array, size_t count, int fill)
{
    *array = reallocarray(NULL, count, sizeof(**array));
    if (!*array)
        return error_no_memory();
    memset(*array, fill, count * sizeof(**array));
    return NULL;
}

static struct error *measure_retained(struct browser *browser)
{
    const struct heap *heap = browser->heap;
    AUTO(dominators_deinit) struct dominators tree = {0};
    TRY(dominators_init(&tree, heap));
    TRY(allocate(&browser->retained_objects, heap->nodes.count, 0));
    browser->retained_bytes = calloc(heap->nodes.count, sizeof(*browser->retained_bytes));
    if (!browser->retained_bytes)
        return error_no_memory();
    for (uint32_t number = tree.count; --number;) {
        uint32_t node = tree.node[number], above = tree.node[tree.dominator[number]];
        browser->retained_bytes[node] += heap->nodes.items[node].bytes;
        browser->retained_objects[node] += heap->nodes.items[node].address != 0;
        browser->retained_bytes[above] += browser->retained_bytes[node];
        browser->retained_objects[above] += browser->retained_objects[node];
    }
    return NULL;
}

/* Paths start at the class Object, and at each living thread. */
static bool starts_a_path(const struct browser *browser, uint32_t node)
{
    const struct paths *paths = &browser->inventory->paths;
    uint32_t path = browser->path_of[node];
    if (path == HEAP_NONE)
        return false;
    const struct step *step = &paths->steps.items[path];
    return (step->kind == STEP_THREAD || (step->kind == STEP_MODULE && !step->parent)) &&
           paths_end_at(paths, path, browser->heap, node);
}

/* Searches along the edges that the paths took: to the next step, to a hidden part, which has the
 * path of its owner, or on through a chain whose steps repeat. Only when these run out does any
 * other edge count. */
static struct error *find_holders(struct browser *browser)
{
    const struct heap *heap = browser->heap;
    const struct step *steps = browser->inventory->paths.steps.items;
    AUTO(vec_deinit) struct VEC(uint32_t) queue = {0};
    TRY(VEC_RESERVE(&queue, heap->nodes.count));
    TRY(VEC_PUSH(&queue, heap->root));
    browser->holder[heap->root] = heap->root;
    for (uint32_t node = 0; node < heap->root; node++)
        if (starts_a_path(browser, node)) {
            browser->holder[node] = heap->root;
            TRY(VEC_PUSH(&queue, node));
        }
    for (size_t strict = 0, loose = 0; loose < queue.count;) {
        bool is_strict = strict < queue.count;
        uint32_t from = queue.items[is_strict ? strict++ : loose++];
        uint32_t above = browser->path_of[from];
        HEAP_EACH_EDGE (edge, heap, from) {
            uint32_t path = browser->path_of[edge->to];
            browser->referrers[edge->to] += is_strict && from != heap->root;
            if (browser->holder[edge->to] != HEAP_NONE ||
                (is_strict && path != above && steps[path].parent != above && !steps[path].repeats))
                continue;
            browser->holder[edge->to] = from;
            TRY(VEC_PUSH(&queue, edge->to));
        }
    }
    return NULL;
}

struct error *browser_init(struct browser *browser, const struct heap *heap,
                           struct inventory *inventory)
{
    size_t count = heap->nodes.count;
    browser->heap = heap;
    browser->inventory = inventory;
    TRY(measure_retained(browser));
    /* The paths are all known by now, so this only looks them up. */
    TRY(paths_assign(&browser->inventory->paths, browser->heap, &browser->path_of));
    TRY(allocate(&browser->holder, count, 0xff));
    TRY(allocate(&browser->referrers, count, 0));
    TRY(find_holders(browser));
    TRY(allocate(&browser->place, count, 0xff));
    return browser_choose(browser);
}

void browser_deinit(struct browser *browser)
{
    free(browser->path_of);
    free(browser->holder);
    free(browser->referrers);
    free(browser->retained_objects);
    free(browser->retained_bytes);
    free(browser->place);
    free(browser->groups);
    vec_deinit(&browser->chosen);
}
