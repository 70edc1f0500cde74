#include "memattach/analysis/inventory.h"
#include "memattach/analysis/dominators.h"
#include "memattach/base/scope.h"
#include "memattach/model/source.h"

#include <string.h>

#define MANY_PARTS 4
#define LEAST_NAMESPACE_BYTES (1 << 20) /* every Ruby has smaller ones, such as Errno */
#define LEAST_SHARE 5000                /* a holder has at least 1 byte in this many */

/* What is on a path and beyond it. */
struct branch {
    uint64_t objects, bytes;
    uint64_t retained_objects, retained_bytes; /* by the objects that the path ends at */
    uint64_t used_bytes, stack_bytes;
    uint64_t unlisted_bytes; /* not yet counted towards a listed holder */
    uint64_t largest_listed; /* the bytes of the largest listed holder, here or beyond */
    uint32_t holder; /* index of the nearest listed holder, here or above, plus 1; 0 for none */
};

struct listing {
    struct inventory *inventory;
    struct branch *branches;   /* by path */
    uint64_t *duplicate_bytes; /* likewise */
};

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

static int compare_code(const void *left, const void *right)
{
    const struct inventory_code *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->gem, b->gem);
}

static struct error *count_code(struct inventory *inventory)
{
    const struct heap *heap = inventory->heap;
    const char *file = NULL;
    uint32_t id = 0;
    VEC_EACH (code, &heap->sources) {
        if (inventory->path_of[code->node] == HEAP_NONE ||
            heap_kind_of(heap, code->node)->type != HEAP_IMEMO)
            continue;
        if (code->file != file) {
            struct source source = source_of(file = code->file, "");
            TRY(intern(&inventory->gems, source.owner, (size_t)source.owner_length, &id));
        }
        if (id == inventory->code.count)
            TRY(VEC_PUSH(&inventory->code,
                         (struct inventory_code){.gem = intern_key(&inventory->gems, id)}));
        inventory->code.items[id].objects++;
        inventory->code.items[id].bytes += heap->nodes.items[code->node].bytes;
    }
    VEC_SORT(&inventory->code, compare_code);
    return NULL;
}

static struct error *find_retained(struct inventory *inventory)
{
    AUTO(dominators_deinit) struct dominators tree = {0};
    TRY(dominators_init(&tree, inventory->heap));
    TRY(ALLOCATE(inventory->retained_objects, inventory->heap->nodes.count));
    TRY(ALLOCATE(inventory->retained_bytes, inventory->heap->nodes.count));
    for (uint32_t number = tree.count; --number;) {
        uint32_t node = tree.node[number], dominator = tree.node[tree.dominator[number]];
        const struct heap_node *object = &inventory->heap->nodes.items[node];
        inventory->retained_objects[node] += object->address != 0;
        inventory->retained_bytes[node] += object->bytes;
        inventory->retained_objects[dominator] += inventory->retained_objects[node];
        inventory->retained_bytes[dominator] += inventory->retained_bytes[node];
    }
    return NULL;
}

static struct error *fill_branches(struct listing *listing)
{
    const struct inventory *inventory = listing->inventory;
    AUTO_FREE bool *is_end = NULL;
    TRY(paths_find_ends(&inventory->paths, inventory->heap, inventory->path_of, &is_end));
    for (uint32_t node = 0; node < inventory->heap->root; node++) {
        const struct heap_node *object = &inventory->heap->nodes.items[node];
        uint32_t path = inventory->path_of[node];
        if (path == HEAP_NONE)
            continue;
        struct branch *branch = &listing->branches[path];
        branch->objects += object->address != 0;
        branch->bytes += object->bytes;
        branch->used_bytes += heap_used_bytes(inventory->heap, node);
        branch->stack_bytes += heap_stack_bytes(inventory->heap, node);
        branch->unlisted_bytes += object->bytes;
        if (!object->address || is_end[node]) {
            branch->retained_objects += inventory->retained_objects[node];
            branch->retained_bytes += inventory->retained_bytes[node];
        }
    }
    return NULL;
}

/* Object and the VM dominate the modules and threads, which have paths of their own. */
static struct error *list_holder(struct listing *listing, uint32_t path)
{
    struct inventory *inventory = listing->inventory;
    struct branch *branch = &listing->branches[path];
    struct inventory_holder holder = {path, MIN(branch->retained_objects, branch->objects),
                                      .bytes = MIN(branch->retained_bytes, branch->bytes)};
    /* Every class shares a few literals with others, which is not worth showing. */
    if (branch->bytes - holder.bytes >= holder.bytes / 10) {
        holder.shared_objects = branch->objects - holder.objects;
        holder.shared_bytes = branch->bytes - holder.bytes;
    }
    holder.stack_bytes = branch->stack_bytes;
    holder.duplicate_bytes = listing->duplicate_bytes[path];
    holder.facts = facts_that_matter(census_facts(&inventory->census, &inventory->paths, path),
                                     branch->used_bytes);
    branch->unlisted_bytes = 0;
    branch->largest_listed = branch->bytes;
    branch->holder = (uint32_t)inventory->holders.count + 1;
    return VEC_PUSH(&inventory->holders, holder);
}

/* Every step on the way to a holder has at least as much, so a step is listed only if the holders
 * beyond it leave much of it out, or are each a small part of it. */
static bool is_holder(const struct listing *listing, uint32_t path)
{
    const struct inventory *inventory = listing->inventory;
    const struct branch *branch = &listing->branches[path];
    if (census_is_member(&inventory->census, &inventory->paths, path))
        return false;
    uint64_t bytes = MAX(branch->bytes, branch->retained_bytes);
    const struct step *step = &inventory->paths.steps.items[path];
    bool is_whole =
        step->parent && (step->kind != STEP_MODULE || branch->bytes >= LEAST_NAMESPACE_BYTES);
    return branch->unlisted_bytes > MAX(inventory->bytes / LEAST_SHARE, bytes / 3) ||
           (is_whole && branch->largest_listed &&
            branch->largest_listed < branch->bytes / MANY_PARTS);
}

/* Such a module is a constant of Object's, but no part of it. */
static bool is_top_level_module(const struct step *steps, uint32_t path)
{
    return steps[path].kind == STEP_MODULE && !steps[steps[path].parent].parent;
}

static struct error *list_holders(struct listing *listing)
{
    struct inventory *inventory = listing->inventory;
    const struct step *steps = inventory->paths.steps.items;
    for (uint32_t path = (uint32_t)inventory->paths.steps.count; path-- > 1;) {
        struct branch *branch = &listing->branches[path];
        struct branch *above = &listing->branches[steps[path].parent];
        if (is_holder(listing, path))
            TRY(list_holder(listing, path));
        if (is_top_level_module(steps, path))
            continue;
        above->objects += branch->objects;
        above->bytes += branch->bytes;
        above->stack_bytes += branch->stack_bytes;
        above->used_bytes += branch->used_bytes;
        listing->duplicate_bytes[steps[path].parent] += listing->duplicate_bytes[path];
        above->largest_listed = MAX(above->largest_listed, branch->largest_listed);
        above->unlisted_bytes += branch->unlisted_bytes;
    }
    for (uint32_t path = 1; path < inventory->paths.steps.count; path++)
        if (!listing->branches[path].holder && !is_top_level_module(steps, path))
            listing->branches[path].holder = listing->branches[steps[path].parent].holder;
    return NULL;
}

static struct shared_holder find_shared_holder(void *context, uint32_t path)
{
    const struct listing *listing = context;
    const struct step *steps = listing->inventory->paths.steps.items;
    uint32_t number = listing->branches[path].holder;
    if (!number)
        return (struct shared_holder){0};
    struct inventory_holder *holder = &listing->inventory->holders.items[number - 1];
    return (struct shared_holder){
        holder->path, holder->bytes + holder->shared_bytes, &holder->sharers,
        is_top_level_module(steps, holder->path) ? 0 : steps[holder->path].parent};
}

static int compare_holders(const void *left, const void *right)
{
    const struct inventory_holder *a = left, *b = right;
    uint64_t first = a->bytes + a->shared_bytes, second = b->bytes + b->shared_bytes;
    return first != second ? COMPARE(second, first) : COMPARE(a->path, b->path);
}

static struct error *find_holders(struct inventory *inventory)
{
    AUTO_FREE struct branch *branches = NULL;
    TRY(ALLOCATE(branches, inventory->paths.steps.count));
    AUTO_FREE uint64_t *duplicate_bytes = NULL;
    TRY(ALLOCATE(duplicate_bytes, inventory->paths.steps.count));
    TRY(duplicates_find(&inventory->duplicates, inventory->heap, inventory->path_of,
                        duplicate_bytes));
    struct listing listing = {inventory, branches, duplicate_bytes};
    TRY(fill_branches(&listing));
    TRY(list_holders(&listing));
    TRY(sharing_find(&inventory->census, &inventory->paths, find_shared_holder, &listing));
    VEC_SORT(&inventory->holders, compare_holders);
    return NULL;
}

struct error *inventory_init(struct inventory *inventory, const struct heap *heap)
{
    inventory->heap = heap;
    TRY(find_retained(inventory));
    TRY(paths_assign(&inventory->paths, heap, &inventory->path_of));
    TRY(census_init(&inventory->census, &inventory->paths, heap, inventory->path_of));
    TRY(count_objects(inventory));
    TRY(count_code(inventory));
    return find_holders(inventory);
}

void inventory_deinit(struct inventory *inventory)
{
    paths_deinit(&inventory->paths);
    census_deinit(&inventory->census);
    vec_deinit(&inventory->classes);
    vec_deinit(&inventory->sites);
    vec_deinit(&inventory->holders);
    vec_deinit(&inventory->code);
    intern_deinit(&inventory->gems);
    vec_deinit(&inventory->duplicates.groups);
    free(inventory->path_of);
    free(inventory->retained_objects);
    free(inventory->retained_bytes);
}
