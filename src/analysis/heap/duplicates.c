#include "memattach/analysis/duplicates.h"
#include "memattach/base/scope.h"

struct copy {
    uint32_t path, node;
};

struct copies VEC(struct copy);

static int compare_copies(const void *left, const void *right)
{
    const struct copy *a = left, *b = right;
    return a->path != b->path ? COMPARE(a->path, b->path) : COMPARE(a->node, b->node);
}

static void offer_path(struct duplicate_group *group, struct duplicate_path path)
{
    struct duplicate_paths *paths = &group->paths;
    size_t at = paths->count;
    group->path_count++;
    paths->count = MIN(at + 1, MOST_DUPLICATE_PATHS);
    for (; at && paths->items[at - 1].copies < path.copies; at--)
        if (at < MOST_DUPLICATE_PATHS)
            paths->items[at] = paths->items[at - 1];
    if (at < MOST_DUPLICATE_PATHS)
        paths->items[at] = path;
}

static struct error *add_group(struct duplicates *duplicates, const struct heap *heap,
                               struct copies *copies, uint64_t *by_path)
{
    const struct heap_node *nodes = heap->nodes.items;
    VEC_SORT(copies, compare_copies);
    struct duplicate_group group = {copies->items->node, .copies = (uint32_t)copies->count};
    VEC_EACH (copy, copies)
        if (nodes[copy->node].bytes > nodes[group.example].bytes)
            group.example = copy->node;
    uint32_t run = 0;
    VEC_EACH (copy, copies) {
        uint64_t wasted = copy->node == group.example ? 0 : nodes[copy->node].bytes;
        group.wasted_bytes += wasted;
        by_path[copy->path] += wasted;
        run++;
        if (copy + 1 == copies->items + copies->count || copy[1].path != copy->path) {
            offer_path(&group, (struct duplicate_path){copy->path, run});
            run = 0;
        }
    }
    duplicates->copies += group.copies - 1;
    duplicates->wasted_bytes += group.wasted_bytes;
    return VEC_PUSH(&duplicates->groups, group);
}

static int compare_groups(const void *left, const void *right)
{
    const struct duplicate_group *a = left, *b = right;
    return a->wasted_bytes != b->wasted_bytes ? COMPARE(b->wasted_bytes, a->wasted_bytes)
                                              : COMPARE(a->example, b->example);
}

struct error *duplicates_find(struct duplicates *duplicates, const struct heap *heap,
                              const uint32_t *path_of_node, uint64_t *by_path)
{
    AUTO(vec_deinit) struct copies copies = {0};
    VEC_EACH (digest, &heap->digests) {
        if (path_of_node[digest->node] != HEAP_NONE)
            TRY(VEC_PUSH(&copies, (struct copy){path_of_node[digest->node], digest->node}));
        if (digest + 1 < heap->digests.items + heap->digests.count &&
            digest[1].digest == digest->digest)
            continue;
        if (copies.count > 1)
            TRY(add_group(duplicates, heap, &copies, by_path));
        copies.count = 0;
    }
    VEC_SORT(&duplicates->groups, compare_groups);
    return NULL;
}
