#include "memattach/analysis/rows.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/source.h"

#include <inttypes.h>
#include <string.h>

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct frame_facts {
    uint64_t hash; /* the same for a like frame in any profile */
    bool in_application;
};

struct grouper {
    struct rows *rows;
    const struct profile *profile;
    bool is_estimated; /* the selection */
    struct frame_facts *frames;
    struct intern_table callers; /* of a row's key, a file and a line */
    struct VEC(uint64_t) caller_weights;
};

static int compare_rows(const void *left, const void *right, void *order)
{
    const struct row *a = left, *b = right;
    int result = counts_compare(&a->counts, &b->counts, *(enum rows_order *)order);
    if (!result)
        result = strverscmp(a->name, b->name);
    if (!result && a->site)
        result = strcmp(a->site->class_name, b->site->class_name);
    return result ? result : COMPARE(a->key, b->key);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (uint8_t)*text) * FNV_PRIME;
    while (*text++);
    return hash;
}

static struct error *study_frames(struct grouper *grouper)
{
    const struct profile *profile = grouper->profile;
    TRY(ALLOCATE(grouper->frames, profile->frames.count));
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        struct source source = source_of(frame->file, profile->directory);
        uint64_t hash = hash_text(FNV_BASIS, profile_frame_name(frame));
        grouper->frames[i].hash = (hash_text(hash, source.short_path) ^ frame->line) * FNV_PRIME;
        grouper->frames[i].in_application = source.origin == SOURCE_APPLICATION && !frame->is_c;
    }
    return NULL;
}

static uint64_t hash_stack(const struct grouper *grouper, const struct profile_stack *stack)
{
    if (!stack)
        return 0;
    size_t count;
    const uint32_t *frames = profile_stack_frames(grouper->profile, stack, &count);
    uint64_t hash = FNV_BASIS + stack->cut;
    for (size_t i = 0; i < count; i++)
        hash = ((hash << 5 | hash >> 59) ^ grouper->frames[frames[i]].hash) * FNV_PRIME;
    return hash;
}

static const struct profile_frame *nearest_application_frame(const struct grouper *grouper,
                                                             const struct selected_path *path)
{
    const struct profile *profile = grouper->profile;
    if (source_of(path->site->file, profile->directory).origin == SOURCE_APPLICATION)
        return NULL;
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, path->stack, &count);
    for (size_t i = 0; i < count; i++)
        if (grouper->frames[frames[i]].in_application)
            return &profile->frames.items[frames[i]];
    return NULL;
}

static int make_application_key(const struct grouper *grouper, const struct selected_path *path,
                                char **key)
{
    const struct profile_frame *frame = nearest_application_frame(grouper, path);
    struct source source =
        source_of(frame ? frame->file : path->site->file, grouper->profile->directory);
    return source.origin == SOURCE_APPLICATION
               ? asprintf(key, "%s:%u", source.short_path, frame ? frame->line : path->site->line)
               : asprintf(key, "%s", path->stack ? NO_APPLICATION_LINE : NO_STACK_TAKEN);
}

/* A key starts with the row's name and a NUL. Returns its size, or -1. */
static int make_key(const struct grouper *grouper, const struct selected_path *path, char **key)
{
    const struct profile_site *site = path->site;
    if (grouper->rows->by == ROWS_BY_CONTEXT)
        return asprintf(key, "%s", site->context ? site->context : PROFILE_NO_CONTEXT);
    if (grouper->rows->by == ROWS_BY_APP)
        return make_application_key(grouper, path, key);
    if (grouper->rows->by == ROWS_BY_CLASS)
        return asprintf(key, "%s", site->class_name);
    struct source source = source_of(site->file, grouper->profile->directory);
    if (grouper->rows->by == ROWS_BY_GEM)
        return asprintf(key, "%.*s", source.owner_length, source.owner);
    if (grouper->rows->by == ROWS_BY_FILE)
        return asprintf(key, "%s", source.short_path);
    char line[16] = "";
    if (site->line || strcmp(site->file, PROFILE_NO_FILE) != 0)
        (void)snprintf(line, sizeof(line), ":%u", site->line);
    return asprintf(key, "%s%s%c%016" PRIx64 "%s", source.short_path, line, '\0',
                    hash_stack(grouper, path->stack), site->class_name);
}

static struct error *add(struct grouper *grouper, const struct selected_path *path)
{
    struct rows *rows = grouper->rows;
    char *key;
    int size = make_key(grouper, path, &key);
    if (size < 0)
        return error_no_memory();
    uint32_t id = 0;
    struct error *error = intern(&rows->keys, key, (size_t)size, &id);
    free(key);
    TRY(error);
    if (id == rows->list.count) {
        bool is_place = rows->by == ROWS_BY_SITE || rows->by == ROWS_BY_STACK;
        TRY(VEC_PUSH(&rows->list, (struct row){.name = intern_key(&rows->keys, id),
                                               .key_size = (size_t)size,
                                               .site = is_place ? path->site : NULL,
                                               .stack = path->stack,
                                               .key = id}));
    }
    profile_counts_add(&rows->list.items[id].counts, &path->counts);
    /* A line of the application is the nearest to its own objects, whichever their stacks are. */
    bool is_own = rows->by == ROWS_BY_APP && !grouper->is_estimated &&
                  source_is_application(path->site->file, grouper->profile->directory);
    rows->list.items[id].estimated |= path->estimated && !is_own;
    rows->key_of_site[path->site - grouper->profile->sites.items] = id;
    return NULL;
}

static struct error *weigh_caller(struct grouper *grouper, const struct selected_path *path)
{
    uint64_t weight = counts_weight(&path->counts, grouper->rows->order);
    const struct profile_frame *frame = weight ? nearest_application_frame(grouper, path) : NULL;
    if (!frame || !grouper->rows->list.count)
        return NULL;
    struct row *row =
        &grouper->rows->list
             .items[grouper->rows->key_of_site[path->site - grouper->profile->sites.items]];
    uint64_t key[] = {row->key, (uintptr_t)frame->file, frame->line};
    uint32_t id = 0;
    TRY(intern(&grouper->callers, key, sizeof(key), &id));
    if (id == grouper->caller_weights.count)
        TRY(VEC_PUSH(&grouper->caller_weights, 0));
    weight = grouper->caller_weights.items[id] += weight;
    uint64_t whole = MAX(weight, counts_weight(&row->counts, grouper->rows->order));
    if ((double)weight / (double)whole > row->caller_share) {
        row->caller = frame;
        row->caller_share = (double)weight / (double)whole;
    }
    return NULL;
}

static struct error *group(struct grouper *grouper, const struct selection *selection)
{
    enum rows_grouping by = grouper->rows->by;
    bool splits_sites = by == ROWS_BY_STACK || by == ROWS_BY_APP;
    if (by == ROWS_BY_SITE || splits_sites)
        TRY(study_frames(grouper));
    if (!splits_sites)
        VEC_EACH (site, &selection->sites)
            TRY(add(grouper,
                    &(struct selected_path){site->site, NULL, site->counts, site->estimated}));
    VEC_EACH (path, &selection->paths) {
        if (splits_sites)
            TRY(add(grouper, path));
        else if (by == ROWS_BY_SITE)
            TRY(weigh_caller(grouper, path));
        grouper->rows->key_of_path[path - selection->paths.items] =
            grouper->rows->key_of_site[path->site - grouper->profile->sites.items];
    }
    return NULL;
}

static void grouper_deinit(struct grouper *grouper)
{
    free(grouper->frames);
    intern_deinit(&grouper->callers);
    vec_deinit(&grouper->caller_weights);
}

struct error *rows_init(struct rows *rows, const struct selection *selection, enum rows_grouping by,
                        enum rows_order order)
{
    rows->by = by == ROWS_BY_DEFAULT ? ROWS_BY_SITE : by;
    rows->order = order;
    AUTO(grouper_deinit)
    struct grouper grouper = {
        .rows = rows, .profile = selection->profile, .is_estimated = selection->estimated};
    TRY(ALLOCATE(rows->key_of_site, selection->profile->sites.count));
    TRY(ALLOCATE(rows->key_of_path, selection->paths.count));
    TRY(group(&grouper, selection));
    VEC_SORT_WITH(&rows->list, compare_rows, &order);
    TRY(ALLOCATE(rows->position_of_key, rows->list.count));
    for (uint32_t i = 0; i < rows->list.count; i++)
        rows->position_of_key[rows->list.items[i].key] = i;
    return NULL;
}

const struct row *rows_find(const struct rows *rows, const void *key, size_t size)
{
    uint32_t id;
    return intern_find(&rows->keys, key, size, &id) ? &rows->list.items[rows->position_of_key[id]]
                                                    : NULL;
}

void rows_deinit(struct rows *rows)
{
    vec_deinit(&rows->list);
    intern_deinit(&rows->keys);
    free(rows->position_of_key);
    free(rows->key_of_site);
    free(rows->key_of_path);
    *rows = (struct rows){0};
}
