/* What holds each node, and how many refer to it. */
#include "browser_choice.h"
#include "memattach/analysis/path_tree.h"
#include "memattach/base/scope.h"

static struct error *find_holders(struct browser *browser)
{
    const struct heap *heap = browser->heap;
    AUTO(path_tree_deinit) struct path_tree tree = {0};
    TRY(path_tree_init(&tree, &browser->inventory->paths, heap, browser->inventory->path_of));
    SWAP(browser->holder, tree.holder);
    VEC_EACH (from, &tree.order)
        HEAP_EACH_EDGE (edge, heap, *from)
            browser->referrers[edge->to] += *from != heap->root;
    return NULL;
}

struct error *browser_init(struct browser *browser, const struct inventory *inventory)
{
    browser->heap = inventory->heap;
    browser->inventory = inventory;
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
