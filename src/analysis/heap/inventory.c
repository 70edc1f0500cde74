#include "memattach/analysis/inventory.h"
#include "memattach/analysis/dominators.h"
#include "memattach/base/scope.h"

#include <string.h>

/* More objects than this on one path are the members of a collection, which is their holder. */
#define MOST_HOLDERS_ON_A_PATH 16
#define LEAST_SHARE 5000 /* a holder has at least 1 byte in this many */

struct candidate {
    struct inventory_holder holder;
    bool listed;
};

struct survey {
    struct inventory *inventory;
    struct dominators tree;
    uint64_t *unlisted_bytes; /* by number in the tree: not yet counted towards a listed holder */
    struct candidate *candidates; /* by path */
};

static void survey_deinit(struct survey *survey)
{
    dominators_deinit(&survey->tree);
    free(survey->unlisted_bytes);
    free(survey->candidates);
}

static struct error *add_to_row(struct inventory_rows *rows, struct intern_table *keys,
                                const struct heap *heap, uint32_t node, uint32_t site)
{
    struct inventory_row row = {.class_name = heap_kind_of(heap, node)->name};
    uint64_t key[] = {(uintptr_t)row.class_name, site};
    uint32_t id = 0;
    TRY(intern(keys, key, sizeof(key), &id));
    if (id == rows->count) {
        row.file = heap_site_of(heap, site, &row.line);
        TRY(VEC_PUSH(rows, row));
    }
    rows->items[id].objects++;
    rows->items[id].bytes += heap->nodes.items[node].bytes;
    return NULL;
}

static int compare_rows(const void *left, const void *right)
{
    const struct inventory_row *a = left, *b = right;
    if (a->bytes != b->bytes)
        return COMPARE(b->bytes, a->bytes);
    return a->objects != b->objects ? COMPARE(b->objects, a->objects)
                                    : strcmp(a->class_name, b->class_name);
}

static struct error *count_objects(struct inventory *inventory)
{
    const struct heap *heap = inventory->heap;
    AUTO(intern_deinit) struct intern_table classes = {0};
    AUTO(intern_deinit) struct intern_table sites = {0};
    for (uint32_t i = 0; i < heap->root; i++) {
        const struct heap_node *node = &heap->nodes.items[i];
        bool reachable = inventory->path_of[i] != HEAP_NONE;
        if (!node->address)
            continue;
        *(reachable ? &inventory->objects : &inventory->garbage_objects) += 1;
        *(reachable ? &inventory->bytes : &inventory->garbage_bytes) += node->bytes;
        if (reachable)
            TRY(add_to_row(&inventory->classes, &classes, heap, i, HEAP_NONE));
        if (reachable && node->site != HEAP_NONE)
            TRY(add_to_row(&inventory->sites, &sites, heap, i, node->site));
    }
    VEC_SORT(&inventory->classes, compare_rows);
    VEC_SORT(&inventory->sites, compare_rows);
    return NULL;
}

static bool is_member(const struct inventory *inventory, uint32_t path)
{
    const struct step *step = &inventory->paths.steps.items[path];
    return step->repeats || inventory->census.totals.items[path].ends > MOST_HOLDERS_ON_A_PATH;
}

/* A member of two collections is dominated by neither, but by a module or the root. */
static bool is_shared_member(const struct inventory *inventory, uint32_t node, uint32_t dominator)
{
    uint32_t path = inventory->path_of[node], above = inventory->path_of[dominator];
    const struct step *steps = inventory->paths.steps.items;
    return is_member(inventory, path) && above != steps[path].parent &&
           (steps[above].kind == STEP_MODULE || steps[above].kind == STEP_ROOT);
}

/* Every object on the path to a holder retains at least as much, so only the last is listed. */
static void add_retained(struct survey *survey, uint32_t number)
{
    const struct inventory *inventory = survey->inventory;
    uint32_t above = survey->tree.dominator[number], dominator = survey->tree.node[above];
    uint32_t node = survey->tree.node[number], path = inventory->path_of[node];
    const struct heap_node *object = &inventory->heap->nodes.items[node];
    uint32_t objects = inventory->retained_objects[node] += object->address != 0;
    uint64_t bytes = inventory->retained_bytes[node] += object->bytes;
    uint64_t unlisted = survey->unlisted_bytes[number] + object->bytes;

    if (is_shared_member(inventory, node, dominator)) {
        while (path && is_member(inventory, path))
            path = inventory->paths.steps.items[path].parent;
        survey->candidates[path].holder.shared_bytes += unlisted;
        unlisted = 0;
    } else if (!is_member(inventory, path) &&
               (!object->address || paths_end_at(&inventory->paths, path, inventory->heap, node))) {
        struct candidate *candidate = &survey->candidates[path];
        candidate->holder.objects += objects;
        candidate->holder.bytes += bytes;
        if (unlisted > MAX(inventory->bytes / LEAST_SHARE, bytes / 3)) {
            candidate->listed = true;
            unlisted = 0;
        }
    }
    inventory->retained_objects[dominator] += objects;
    inventory->retained_bytes[dominator] += bytes;
    survey->unlisted_bytes[above] += unlisted;
}

static int compare_holders(const void *left, const void *right)
{
    const struct inventory_holder *a = left, *b = right;
    uint64_t first = a->bytes + a->shared_bytes, second = b->bytes + b->shared_bytes;
    return first != second ? COMPARE(second, first) : COMPARE(a->path, b->path);
}

static struct error *find_holders(struct survey *survey)
{
    struct inventory *inventory = survey->inventory;
    TRY(ALLOCATE(inventory->retained_objects, inventory->heap->nodes.count));
    TRY(ALLOCATE(inventory->retained_bytes, inventory->heap->nodes.count));
    TRY(ALLOCATE(survey->unlisted_bytes, survey->tree.count));
    TRY(ALLOCATE(survey->candidates, inventory->paths.steps.count));
    for (uint32_t number = survey->tree.count; --number;)
        add_retained(survey, number);
    for (uint32_t path = 1; path < inventory->paths.steps.count; path++) {
        struct candidate *candidate = &survey->candidates[path];
        candidate->holder.path = path;
        /* Every class shares a few literals with others, which is not worth showing. */
        if (candidate->holder.shared_bytes < candidate->holder.bytes / 10)
            candidate->holder.shared_bytes = 0;
        if (candidate->listed || candidate->holder.shared_bytes > inventory->bytes / LEAST_SHARE)
            TRY(VEC_PUSH(&inventory->holders, candidate->holder));
    }
    VEC_SORT(&inventory->holders, compare_holders);
    return NULL;
}

struct error *inventory_init(struct inventory *inventory, const struct heap *heap)
{
    AUTO(survey_deinit) struct survey survey = {.inventory = inventory};
    inventory->heap = heap;
    TRY(dominators_init(&survey.tree, heap));
    TRY(paths_assign(&inventory->paths, heap, &inventory->path_of));
    TRY(census_init(&inventory->census, &inventory->paths, heap, inventory->path_of));
    TRY(count_objects(inventory));
    return find_holders(&survey);
}

void inventory_deinit(struct inventory *inventory)
{
    paths_deinit(&inventory->paths);
    census_deinit(&inventory->census);
    vec_deinit(&inventory->classes);
    vec_deinit(&inventory->sites);
    vec_deinit(&inventory->holders);
    free(inventory->path_of);
    free(inventory->retained_objects);
    free(inventory->retained_bytes);
}
