#include "memattach/analysis/sharing.h"
#include "memattach/base/scope.h"

#include <string.h>

#define LEAST_SHARED_BYTES 1024
#define LEAST_SHARED_PART 5 /* a sharer reaches at least 1 byte in this many of a holder's */

struct share_key {
    uint32_t path, other, label;
};

struct tally {
    const struct census *census;
    const struct paths *paths;
    const struct heap *heap;
    const uint32_t *path_of;
    const uint64_t *bytes_below;
    uint32_t *holder_of;  /* by path: the nearest that is not that of a collection's members */
    uint32_t *counted_in; /* by node: the latest share that has it, so that it counts there once */
    struct intern_table keys;
    struct VEC(uint64_t) bytes; /* by key */
};

static void tally_deinit(struct tally *tally)
{
    free(tally->holder_of);
    free(tally->counted_in);
    intern_deinit(&tally->keys);
    vec_deinit(&tally->bytes);
}

/* Code, stacks and the VM's tables refer to much that the program holds, and are no news. */
static bool is_program_data(const struct tally *tally, uint32_t node)
{
    const struct heap_kind *kind = heap_kind_of(tally->heap, node);
    uint32_t path = tally->path_of[node];
    return path != HEAP_NONE && !tally->paths->steps.items[path].on_stack &&
           (kind->type != HEAP_IMEMO || heap_is_imemo(kind, "env")) && kind->type != HEAP_ICLASS;
}

/* The bytes that an edge leads to off its own path, or 0. */
static uint64_t bytes_reached(const struct tally *tally, uint32_t from,
                              const struct heap_edge *edge)
{
    const struct heap *heap = tally->heap;
    uint32_t source = tally->path_of[from], path = tally->path_of[edge->to];
    const struct step *step = &tally->paths->steps.items[path];
    if (tally->bytes_below[path] < LEAST_SHARED_BYTES || step->kind != STEP_OBJECT ||
        path == source || step->parent == source)
        return 0;
    uint64_t ends = MAX(tally->census->totals.items[path].ends, 1);
    if (heap_is_buffer_of(heap, from, edge))
        return tally->bytes_below[path] / ends;
    enum heap_type type = heap_kind_of(heap, from)->type;
    bool is_held = edge->label > HEAP_CLASS_LABEL ||
                   (edge->label == HEAP_NO_LABEL && type != HEAP_ROOT && type != HEAP_CLASS &&
                    type != HEAP_MODULE && !heap_has_stack(heap_kind_of(heap, from)));
    return is_held && !heap_kind_of(heap, edge->to)->hidden ? tally->bytes_below[path] / ends : 0;
}

static struct error *add_edges(struct tally *tally, uint32_t from)
{
    uint32_t source = tally->path_of[from], other = tally->holder_of[source];
    enum heap_type type = heap_kind_of(tally->heap, from)->type;
    /* The variables of a module or an object are holders of their own, and a Hash's keys are not.
     */
    bool names_holders = other == source && type != HEAP_HASH;
    HEAP_EACH_EDGE (edge, tally->heap, from) {
        uint64_t bytes = bytes_reached(tally, from, edge);
        if (!bytes)
            continue;
        struct share_key key = {tally->path_of[edge->to], other,
                                names_holders ? edge->label : HEAP_NO_LABEL};
        uint32_t id = 0;
        TRY(intern(&tally->keys, &key, sizeof(key), &id));
        if (id == tally->bytes.count)
            TRY(VEC_PUSH(&tally->bytes, 0));
        tally->bytes.items[id] += tally->counted_in[edge->to] == id ? 0 : bytes;
        tally->counted_in[edge->to] = id;
    }
    return NULL;
}

struct error *sharing_note(struct census *census, struct paths *paths, const struct heap *heap,
                           const uint32_t *path_of, const uint64_t *bytes_below)
{
    AUTO(tally_deinit)
    struct tally tally = {census, paths, heap, path_of, .bytes_below = bytes_below};
    TRY(ALLOCATE(tally.holder_of, census->totals.count));
    TRY(heap_allocate_none(&tally.counted_in, heap->nodes.count));
    for (uint32_t path = 1; path < census->totals.count; path++) {
        uint32_t parent = paths->steps.items[path].parent;
        bool is_member = census_is_member(census, paths, path) || tally.holder_of[parent] != parent;
        tally.holder_of[path] = is_member ? tally.holder_of[parent] : path;
    }
    for (uint32_t node = 0; node < heap->root; node++)
        if (is_program_data(&tally, node))
            TRY(add_edges(&tally, node));
    for (uint32_t id = 0; id < tally.bytes.count; id++) {
        const struct share_key *key = intern_key(&tally.keys, id);
        struct census_share share = {key->path, key->other,
                                     .bytes = MIN(tally.bytes.items[id], bytes_below[key->path])};
        if (share.bytes < LEAST_SHARED_BYTES)
            continue;
        TRY(intern_string(&paths->texts, intern_key(&heap->labels, key->label), &share.label));
        TRY(VEC_PUSH(&census->shares, share));
    }
    return NULL;
}

struct sum {
    struct shared_holder holder;
    struct sharer sharer;
};

static int compare_sums(const void *left, const void *right)
{
    const struct sharer *a = &((const struct sum *)left)->sharer,
                        *b = &((const struct sum *)right)->sharer;
    if (a->bytes != b->bytes)
        return COMPARE(b->bytes, a->bytes);
    return a->path != b->path ? COMPARE(a->path, b->path) : strcmp(a->label, b->label);
}

struct error *sharing_find(const struct census *census, const struct paths *paths,
                           struct shared_holder (*holder_of)(void *context, uint32_t path),
                           void *context)
{
    AUTO(intern_deinit) struct intern_table keys = {0};
    AUTO(vec_deinit) struct VEC(struct sum) sums = {0};
    VEC_EACH (share, &census->shares) {
        struct shared_holder holder = holder_of(context, share->path);
        if (!holder.sharers || paths_contain(paths, holder.path, share->other))
            continue;
        uint64_t key[] = {holder.path, share->other, (uintptr_t)share->label};
        uint32_t id = 0;
        TRY(intern(&keys, key, sizeof(key), &id));
        if (id == sums.count)
            TRY(VEC_PUSH(&sums, (struct sum){holder, {share->other, share->label, 0}}));
        struct sharer *sharer = &sums.items[id].sharer;
        sharer->bytes = MIN(sharer->bytes + share->bytes, holder.bytes);
    }
    VEC_SORT(&sums, compare_sums);
    VEC_EACH (sum, &sums) {
        struct sharers *sharers = sum->holder.sharers;
        if (sharers->count < MOST_SHARERS &&
            sum->sharer.bytes >= sum->holder.bytes / LEAST_SHARED_PART)
            sharers->items[sharers->count++] = sum->sharer;
    }
    return NULL;
}
