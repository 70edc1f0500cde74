/* Chooses the objects that the object browser shows. */
#include "browser_choice.h"
#include "memattach/base/scope.h"

#include <string.h>

#define MOST_OBJECTS 60000
#define MOST_STEPS_UP 64
#define REFERENCES_FOLLOWED 20
#define MOST_HOLDERS 500
#define MOST_CLASSES 2000
#define MOST_SITES 500
#define LEADING_GROUPS 50 /* of each kind; the rest have fewer members */
#define FEW_MEMBERS 4
/* The group of rank N gets this many objects below its members, divided by N. */
#define BUDGET 3000
#define LEAST_BUDGET 6

static void shortlist_offer(struct shortlist *list, const struct browser *browser, uint32_t node)
{
    const uint64_t *retained = browser->inventory->retained_bytes;
    size_t at = list->count;
    list->offered++;
    while (at && retained[list->nodes[at - 1]] < retained[node])
        at--;
    if (at == list->capacity)
        return;
    list->count = MIN(list->count + 1, list->capacity);
    memmove(&list->nodes[at + 1], &list->nodes[at], (list->count - 1 - at) * sizeof(node));
    list->nodes[at] = node;
}

static bool is_new(const struct browser *browser, uint32_t node)
{
    return node != browser->heap->root && browser->place[node] == HEAP_NONE &&
           browser->chosen.count < MOST_OBJECTS;
}

static struct error *choose_with_holders(struct browser *browser, uint32_t node)
{
    for (size_t steps = 0; steps < MOST_STEPS_UP && is_new(browser, node); steps++) {
        browser->place[node] = (uint32_t)browser->chosen.count;
        TRY(VEC_PUSH(&browser->chosen, node));
        node = browser->holder[node];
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

/* Chooses the members and the objects on their paths, and then at most `budget` below them. */
static struct error *choose_members(struct browser *browser, const struct shortlist *members,
                                    size_t budget)
{
    AUTO(vec_deinit) struct VEC(uint32_t) stack = {0};
    for (size_t i = 0; i < members->count; i++)
        TRY(choose_with_holders(browser, members->nodes[i]));
    for (size_t i = members->count; i--;)
        TRY(VEC_PUSH(&stack, members->nodes[i]));

    /* Depth first, so that a few members can be followed to their ends. */
    for (size_t end = browser->chosen.count + budget; stack.count && browser->chosen.count < end;) {
        uint32_t from = stack.items[--stack.count];
        struct shortlist below = {.capacity = REFERENCES_FOLLOWED};
        HEAP_EACH_EDGE (edge, browser->heap, from)
            if (browser_shows_edge(browser, from, edge))
                shortlist_offer(&below, browser, edge->to);
        for (size_t i = below.count; i--;) {
            uint32_t node = below.nodes[i];
            if (is_new(browser, node) && !leads_away(browser->heap, node))
                TRY(VEC_PUSH(&stack, node));
            TRY(choose_with_holders(browser, node));
        }
    }
    return NULL;
}

struct key {
    const char *class_name, *file;
    uint64_t line;
};

struct finder {
    uint32_t *of_path, *of_kind; /* a group, or HEAP_NONE */
    struct intern_table rows;    /* the id of a class or a site is its group, less the holders */
};

static void finder_deinit(struct finder *finder)
{
    free(finder->of_path);
    free(finder->of_kind);
    intern_deinit(&finder->rows);
}

static uint32_t find_row(const struct finder *finder, const struct browser *browser, struct key key)
{
    uint32_t id;
    return intern_find(&finder->rows, &key, sizeof(key), &id)
               ? (uint32_t)browser->holder_groups + id
               : HEAP_NONE;
}

static struct error *add_rows(struct finder *finder, const struct inventory_rows *rows,
                              size_t count)
{
    for (const struct inventory_row *row = rows->items; count--; row++) {
        struct key key = {row->class_name, row->file, row->line};
        TRY(intern(&finder->rows, &key, sizeof(key), &(uint32_t){0}));
    }
    return NULL;
}

static struct error *finder_init(struct finder *finder, const struct browser *browser)
{
    const struct inventory *inventory = browser->inventory;
    const struct heap *heap = browser->heap;
    TRY(heap_allocate_none(&finder->of_path, inventory->paths.steps.count));
    TRY(ALLOCATE(finder->of_kind, heap->kinds.count));
    for (uint32_t i = 0; i < browser->holder_groups; i++)
        finder->of_path[inventory->holders.items[i].path] = i;
    TRY(add_rows(finder, &inventory->classes, browser->class_groups));
    TRY(add_rows(finder, &inventory->sites, browser->site_groups));
    for (size_t i = 0; i < heap->kinds.count; i++)
        finder->of_kind[i] =
            find_row(finder, browser, (struct key){heap->kinds.items[i].name, 0, 0});
    return NULL;
}

static void offer(struct browser *browser, const struct finder *finder, uint32_t node)
{
    const struct heap *heap = browser->heap;
    const struct heap_node *object = &heap->nodes.items[node];
    uint32_t path = browser->inventory->path_of[node], holder = finder->of_path[path], line;
    if (holder != HEAP_NONE &&
        (!object->address || paths_end_at(&browser->inventory->paths, path, heap, node)))
        shortlist_offer(&browser->groups[holder], browser, node);
    if (!object->address)
        return;
    if (finder->of_kind[object->kind] != HEAP_NONE)
        shortlist_offer(&browser->groups[finder->of_kind[object->kind]], browser, node);
    const char *file = heap_site_of(heap, object->site, &line);
    uint32_t site =
        file ? find_row(finder, browser, (struct key){heap_kind_of(heap, node)->name, file, line})
             : HEAP_NONE;
    if (site != HEAP_NONE)
        shortlist_offer(&browser->groups[site], browser, node);
}

/* The rank of a group among those of its kind, from 1. */
static size_t rank_of(const struct browser *browser, size_t group)
{
    if (group >= browser->holder_groups + browser->class_groups)
        return group - browser->holder_groups - browser->class_groups + 1;
    return group >= browser->holder_groups ? group - browser->holder_groups + 1 : group + 1;
}

struct error *browser_choose(struct browser *browser)
{
    AUTO(finder_deinit) struct finder finder = {0};
    browser->holder_groups = MIN(browser->inventory->holders.count, MOST_HOLDERS);
    browser->class_groups = MIN(browser->inventory->classes.count, MOST_CLASSES);
    browser->site_groups = MIN(browser->inventory->sites.count, MOST_SITES);
    TRY(ALLOCATE(browser->groups, browser_group_count(browser)));
    TRY(finder_init(&finder, browser));
    for (size_t i = 0; i < browser_group_count(browser); i++)
        browser->groups[i].capacity =
            rank_of(browser, i) <= LEADING_GROUPS ? GROUP_MOST_MEMBERS : FEW_MEMBERS;
    for (uint32_t node = 0; node < browser->heap->root; node++)
        if (browser->inventory->path_of[node] != HEAP_NONE)
            offer(browser, &finder, node);

    /* Every group has its members before any gets more. */
    for (size_t i = 0; i < browser_group_count(browser); i++)
        TRY(choose_members(browser, &browser->groups[i], 0));
    for (size_t i = 0; i < browser_group_count(browser); i++)
        TRY(choose_members(browser, &browser->groups[i],
                           LEAST_BUDGET + BUDGET / rank_of(browser, i)));
    return NULL;
}
