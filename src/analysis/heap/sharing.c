#include "memattach/analysis/sharing.h"
#include "memattach/base/scope.h"
#include "survey.h"

#include <string.h>

#define LEAST_SHARED_BYTES 1024
#define LEAST_SHARED_PART 5 /* a sharer reaches at least 1 byte in this many of a holder's */

struct share_key {
    uint32_t path, other, label;
};

struct tally {
    const struct survey *survey;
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
static bool is_program_data(const struct survey *survey, uint32_t node)
{
    const struct heap_kind *kind = heap_kind_of(survey->heap, node);
    uint32_t path = survey->path_of[node];
    return path != HEAP_NONE && !survey->paths->steps.items[path].on_stack &&
           (kind->type != HEAP_IMEMO || heap_is_imemo(kind, "env")) && kind->type != HEAP_ICLASS;
}

static bool leads_off_its_path(const struct survey *survey, uint32_t from,
                               const struct heap_edge *edge)
{
    const struct heap *heap = survey->heap;
    uint32_t source = survey->path_of[from], path = survey->path_of[edge->to];
    const struct step *step = &survey->paths->steps.items[path];
    if (survey->bytes_below[path] < LEAST_SHARED_BYTES || step->kind != STEP_OBJECT ||
        path == source || step->parent == source || edge->label == HEAP_CLASS_LABEL)
        return false;
    if (heap_is_buffer_of(heap, from, edge))
        return true;
    const struct heap_kind *kind = heap_kind_of(heap, from);
    bool needs_name = kind->type == HEAP_ROOT || heap_is_module(kind) || heap_has_stack(kind) ||
                      (kind->hidden && survey->paths->steps.items[source].kind != STEP_OBJECT);
    return survey->is_end[edge->to] && (edge->label || !needs_name);
}

static struct error *add_edges(struct tally *tally, uint32_t from)
{
    const struct survey *survey = tally->survey;
    uint32_t source = survey->path_of[from], other = tally->holder_of[source];
    /* The variables of a module or an object are holders of their own, and a Hash's keys are not.
     */
    bool names_holders = other == source && heap_kind_of(survey->heap, from)->type != HEAP_HASH;
    HEAP_EACH_EDGE (edge, survey->heap, from) {
        if (!leads_off_its_path(survey, from, edge))
            continue;
        struct share_key key = {survey->path_of[edge->to], other,
                                names_holders ? edge->label : HEAP_NO_LABEL};
        uint32_t id = 0;
        TRY(intern(&tally->keys, &key, sizeof(key), &id));
        if (id == tally->bytes.count)
            TRY(VEC_PUSH(&tally->bytes, 0));
        if (tally->counted_in[edge->to] != id)
            tally->bytes.items[id] += survey->bytes_held[edge->to];
        tally->counted_in[edge->to] = id;
    }
    return NULL;
}

struct error *survey_shares(const struct survey *survey)
{
    struct census *census = survey->census;
    struct paths *paths = survey->paths;
    const struct heap *heap = survey->heap;
    AUTO(tally_deinit) struct tally tally = {.survey = survey};
    TRY(ALLOCATE(tally.holder_of, census->totals.count));
    TRY(heap_allocate_none(&tally.counted_in, heap->nodes.count));
    for (uint32_t path = 1; path < census->totals.count; path++) {
        uint32_t parent = paths->steps.items[path].parent;
        bool is_member = census_is_member(census, paths, path) || tally.holder_of[parent] != parent;
        tally.holder_of[path] = is_member ? tally.holder_of[parent] : path;
    }
    for (uint32_t node = 0; node < heap->root; node++)
        if (is_program_data(survey, node))
            TRY(add_edges(&tally, node));
    for (uint32_t id = 0; id < tally.bytes.count; id++) {
        const struct share_key *key = intern_key(&tally.keys, id);
        struct census_share share = {
            key->path, key->other,
            .bytes = MIN(tally.bytes.items[id], survey->bytes_below[key->path])};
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

struct sums VEC(struct sum);

static struct error *add_share(struct sums *sums, struct intern_table *keys,
                               struct shared_holder holder, const struct census_share *share)
{
    uint64_t key[] = {holder.path, share->other, (uintptr_t)share->label};
    uint32_t id = 0;
    TRY(intern(keys, key, sizeof(key), &id));
    if (id >= sums->count)
        TRY(VEC_PUSH(sums, (struct sum){holder, {share->other, share->label, 0}}));
    struct sharer *sharer = &sums->items[id].sharer;
    sharer->bytes = MIN(sharer->bytes + share->bytes, holder.bytes);
    return NULL;
}

struct error *sharing_find(const struct census *census, const struct paths *paths,
                           struct shared_holder (*holder_of)(void *context, uint32_t path),
                           void *context)
{
    AUTO(intern_deinit) struct intern_table keys = {0};
    AUTO(vec_deinit) struct sums sums = {0};
    VEC_EACH (share, &census->shares)
        for (uint32_t path = share->path; path;) {
            struct shared_holder holder = holder_of(context, path);
            if (!holder.sharers || paths_contain(paths, holder.path, share->other))
                break;
            TRY(add_share(&sums, &keys, holder, share));
            path = holder.outer;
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
