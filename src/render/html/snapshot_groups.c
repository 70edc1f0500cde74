#include "snapshot_groups.h"

#include <string.h>

#define MOST_HOLDERS 500
#define MOST_CLASSES 2000
#define MOST_SITES 500
#define LEADING_GROUPS 50 /* of each kind; the rest have fewer members */
#define FEW_MEMBERS 4
/* The group of rank N gets this many objects below its members, divided by N. */
#define BUDGET 3000
#define LEAST_BUDGET 6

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

static uint32_t find_row(const struct finder *finder, const struct groups *groups, struct key key)
{
    uint32_t id;
    return intern_find(&finder->rows, &key, sizeof(key), &id) ? (uint32_t)groups->holders + id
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

static struct error *finder_init(struct finder *finder, const struct groups *groups,
                                 const struct exhibit *exhibit)
{
    const struct inventory *inventory = exhibit->inventory;
    const struct heap *heap = exhibit->heap;
    finder->of_path = calloc(inventory->paths.steps.count, sizeof(*finder->of_path));
    finder->of_kind = calloc(heap->kinds.count, sizeof(*finder->of_kind));
    if (!finder->of_path || !finder->of_kind)
        return error_no_memory();
    memset(finder->of_path, 0xff, inventory->paths.steps.count * sizeof(*finder->of_path));
    for (uint32_t i = 0; i < groups->holders; i++)
        finder->of_path[inventory->holders.items[i].path] = i;
    TRY(add_rows(finder, &inventory->classes, groups->classes));
    TRY(add_rows(finder, &inventory->sites, groups->sites));
    for (size_t i = 0; i < heap->kinds.count; i++)
        finder->of_kind[i] =
            find_row(finder, groups, (struct key){heap->kinds.items[i].name, 0, 0});
    return NULL;
}

static void offer(struct groups *groups, const struct finder *finder, const struct exhibit *exhibit,
                  uint32_t node)
{
    const struct heap *heap = exhibit->heap;
    const struct heap_node *object = &heap->nodes.items[node];
    uint32_t path = exhibit->path_of[node], holder = finder->of_path[path], line;
    if (holder != HEAP_NONE &&
        (!object->address || paths_end_at(&exhibit->inventory->paths, path, heap, node)))
        shortlist_offer(&groups->lists[holder], exhibit, node);
    if (!object->address)
        return;
    if (finder->of_kind[object->kind] != HEAP_NONE)
        shortlist_offer(&groups->lists[finder->of_kind[object->kind]], exhibit, node);
    const char *file = heap_site_of(heap, object->site, &line);
    uint32_t site =
        file ? find_row(finder, groups, (struct key){heap_kind_of(heap, node)->name, file, line})
             : HEAP_NONE;
    if (site != HEAP_NONE)
        shortlist_offer(&groups->lists[site], exhibit, node);
}

static size_t count_of(const struct groups *groups)
{
    return groups->holders + groups->classes + groups->sites;
}

/* Among those of its kind, from 1. */
static size_t rank_of(const struct groups *groups, size_t group)
{
    if (group >= groups->holders + groups->classes)
        return group - groups->holders - groups->classes + 1;
    return group >= groups->holders ? group - groups->holders + 1 : group + 1;
}

struct error *groups_init(struct groups *groups, struct exhibit *exhibit)
{
    AUTO(finder_deinit) struct finder finder = {0};
    groups->holders = MIN(exhibit->inventory->holders.count, MOST_HOLDERS);
    groups->classes = MIN(exhibit->inventory->classes.count, MOST_CLASSES);
    groups->sites = MIN(exhibit->inventory->sites.count, MOST_SITES);
    groups->lists = calloc(count_of(groups) + 1, sizeof(*groups->lists));
    TRY(groups->lists ? finder_init(&finder, groups, exhibit) : error_no_memory());
    for (size_t i = 0; i < count_of(groups); i++)
        groups->lists[i].room =
            rank_of(groups, i) <= LEADING_GROUPS ? GROUP_MOST_MEMBERS : FEW_MEMBERS;
    for (uint32_t node = 0; node < exhibit->heap->root; node++)
        if (exhibit->path_of[node] != HEAP_NONE)
            offer(groups, &finder, exhibit, node);

    /* Every group has its members before any gets more. */
    for (size_t i = 0; i < count_of(groups); i++)
        TRY(exhibit_choose(exhibit, &groups->lists[i], 0));
    for (size_t i = 0; i < count_of(groups); i++)
        TRY(exhibit_choose(exhibit, &groups->lists[i], LEAST_BUDGET + BUDGET / rank_of(groups, i)));
    return NULL;
}

void groups_deinit(struct groups *groups)
{
    free(groups->lists);
}

json_t *groups_to_json(const struct groups *groups, const struct exhibit *exhibit)
{
    json_t *all = json_array();
    for (const struct shortlist *list = groups->lists; list < groups->lists + count_of(groups);
         list++) {
        json_t *members = json_array();
        for (size_t i = 0; i < list->count; i++)
            if (exhibit->place[list->items[i].node] != HEAP_NONE)
                members = json_appended(members, json_count(exhibit->place[list->items[i].node]));
        all = json_appended(
            all, json_pack("{soso}", "count", json_count(list->offered), "members", members));
    }
    return all;
}
