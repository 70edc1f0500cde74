/* What holds each node, and how many refer to it. */
#include "browser_choice.h"
#include "memattach/base/scope.h"

/* Paths start at the class Object, and at each living thread. */
static bool starts_a_path(const struct browser *browser, uint32_t node)
{
    const struct paths *paths = &browser->inventory->paths;
    uint32_t path = browser->inventory->path_of[node];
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
        uint32_t above = browser->inventory->path_of[from];
        HEAP_EACH_EDGE (edge, heap, from) {
            uint32_t path = browser->inventory->path_of[edge->to];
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

struct error *browser_init(struct browser *browser, const struct inventory *inventory)
{
    browser->heap = inventory->heap;
    browser->inventory = inventory;
    TRY(heap_allocate_none(&browser->holder, browser->heap->nodes.count));
    TRY(ALLOCATE(browser->referrers, browser->heap->nodes.count));
    TRY(find_holders(browser));
    TRY(heap_allocate_none(&browser->place, browser->heap->nodes.count));
    return browser_choose(browser);
}

void browser_deinit(struct browser *browser)
{
    free(browser->holder);
    free(browser->referrers);
    free(browser->place);
    free(browser->groups);
    vec_deinit(&browser->chosen);
}
