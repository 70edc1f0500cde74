#include "memattach/heap/growth.h"
#include "memattach/base/scope.h"

#include <math.h>
#include <string.h>

#define FEW_OBJECTS 8
#define FEW_NEWCOMERS 3
#define LARGE_NEWCOMER_BYTES 65536
#define ELEMENT_BYTES 8
#define SLIGHT_BYTES 8192
#define CHANCE_DEVIATIONS 4

struct place {
    uint32_t owner;     /* the path of its holder, or of something nearer to that */
    uint32_t newcomers; /* among its children */
    uint32_t holder;    /* its index in the result, plus 1 */
    enum trend trend;
    bool is_link; /* one of the first few of a linked list that grows */
};

struct work {
    const struct growth_input *input;
    const struct step *steps;
    size_t last, path_count;
    struct place *places;
    struct path_total *sums; /* a row of readings for each path */
};

static void work_deinit(struct work *work)
{
    free(work->places);
    free(work->sums);
}

static struct path_total *sums_of(const struct work *work, size_t path)
{
    return &work->sums[path * (work->last + 1)];
}

static void reset_sums(struct work *work)
{
    for (size_t path = 0; path < work->path_count; path++)
        for (size_t i = 0; i <= work->last; i++) {
            const struct census *census = work->input->censuses[i];
            sums_of(work, path)[i] =
                path < census->totals.count ? census->totals.items[path] : (struct path_total){0};
        }
}

static void add_to_parent(struct work *work, size_t path)
{
    struct path_total *above = sums_of(work, work->steps[path].parent), *own = sums_of(work, path);
    for (size_t i = 0; i <= work->last; i++) {
        above[i].objects += own[i].objects;
        above[i].bytes += own[i].bytes;
    }
}

static bool multiplies(const struct work *work, const struct path_total *sums)
{
    size_t rises = 0, falls = 0;
    for (size_t i = 1; i <= work->last; i++) {
        rises += sums[i].ends > sums[i - 1].ends;
        falls += sums[i].ends < sums[i - 1].ends;
    }
    uint32_t before = sums[work->last < 4 ? 0 : work->last / 2].ends, now = sums[work->last].ends;
    if (now <= MAX(before, 1))
        return false;
    return !sums->ends || now - before > FEW_OBJECTS || (!falls && rises >= 2) ||
           (work->input->timeless && now > FEW_OBJECTS);
}

/* One of many new constants or keys is a member, unless it has a growth of its own. */
static bool is_one_of_many(const struct work *work, size_t path)
{
    const struct path_total *sums = sums_of(work, path);
    if (sums->ends || work->places[work->steps[path].parent].newcomers <= FEW_NEWCOMERS)
        return false;
    if (work->input->timeless)
        return sums[work->last].bytes < LARGE_NEWCOMER_BYTES;
    size_t rises = 0;
    for (size_t i = 1; i <= work->last; i++)
        rises += sums[i - 1].ends && sums[i].bytes > sums[i - 1].bytes;
    return rises < 3;
}

static void mark_links(struct work *work, uint32_t path)
{
    const struct step *link = &work->steps[path];
    for (uint32_t at = link->parent; at; at = work->steps[at].parent)
        work->places[at].is_link |=
            work->steps[at].label == link->label && work->steps[at].name == link->name;
}

static void find_owners(struct work *work)
{
    reset_sums(work);
    for (uint32_t path = (uint32_t)work->path_count; --path;) {
        const struct path_total *sums = sums_of(work, path);
        if (work->steps[path].repeats && *work->steps[path].label && multiplies(work, sums))
            mark_links(work, path);
        work->places[work->steps[path].parent].newcomers += !sums->ends && sums[work->last].ends;
        add_to_parent(work, path);
    }
    for (uint32_t path = 1; path < work->path_count; path++) {
        const struct step *step = &work->steps[path];
        const struct path_total *sums = sums_of(work, path);
        /* One thread's variable may grow, whether or not the threads multiply. */
        bool has_footing = work->places[step->parent].owner == step->parent ||
                           (work->steps[step->parent].kind == STEP_THREAD && !step->on_stack);
        bool stays = step->kind == STEP_ROOT ||
                     (has_footing && sums[work->last].ends && !work->places[path].is_link &&
                      !multiplies(work, sums) && !is_one_of_many(work, path));
        work->places[path].owner = stays ? path : step->parent;
    }
}

/* The reading at which a collection had first let go of its oldest member, after it had kept that
 * one for a while; or 0. A cache does so once it is full, a backlog always, and a leak never. */
static size_t first_eviction(const struct work *work, const struct path_total *sums)
{
    size_t kept = 0;
    for (size_t i = 1; i <= work->last; i++) {
        if (sums[i - 1].head && sums[i].head != sums[i - 1].head)
            return kept ? i : 0;
        kept += sums[i - 1].head != 0;
    }
    return 0;
}

static enum trend judge(const struct work *work, size_t path)
{
    const struct trend_clock *clock = &work->input->clock;
    const struct step *step = &work->steps[path];
    const struct path_total *sums = sums_of(work, path), *now = &sums[work->last];
    const struct path_total *start = &sums[trend_start(clock)];
    if (work->input->timeless)
        return now->bytes > sums->bytes || now->length > sums->length ? TREND_GROWING
                                                                      : TREND_BOUNDED;
    double bytes[TREND_MOST_READINGS], lengths[TREND_MOST_READINGS];
    for (size_t i = 0; i <= work->last; i++) {
        bytes[i] = (double)sums[i].bytes;
        lengths[i] = (double)sums[i].length * (step->is_text ? 1 : ELEMENT_BYTES);
    }
    /* The entries of a full cache are replaced by others, whose sizes add up by chance. */
    bool turns_over = now->ends > FEW_OBJECTS && now->born > start->ends / 10;
    double gain = (double)growth_of(start->bytes, now->bytes);
    if (turns_over && gain < CHANCE_DEVIATIONS * (double)start->bytes / sqrt(now->ends))
        return TREND_BOUNDED;
    enum trend by_bytes = trend_of(clock, bytes, TREND_LEAST_BYTES);
    enum trend by_length = trend_of(clock, lengths, TREND_LEAST_BYTES);
    enum trend trend = MAX(by_bytes, by_length);
    size_t eviction = first_eviction(work, sums);
    if (eviction == work->last)
        trend = MIN(trend, TREND_UNSETTLED);
    if (eviction && trend == TREND_UNSETTLED && now->length == now[-1].length)
        trend = TREND_BOUNDED;
    /* What requests have in hand comes and goes. */
    bool in_flight = step->on_stack || step->kind == STEP_THREAD;
    return in_flight && trend == TREND_UNSETTLED ? TREND_BOUNDED : trend;
}

static void judge_holders(struct work *work)
{
    reset_sums(work);
    for (size_t path = work->path_count; path--;) {
        if (work->places[path].owner == path)
            work->places[path].trend = judge(work, path);
        else
            add_to_parent(work, path);
    }
    /* The entries of a bounded collection are no holders of their own. */
    for (size_t path = work->path_count; --path;) {
        struct place *place = &work->places[path];
        const struct step *step = &work->steps[path];
        if (place->owner == path && place->trend == TREND_BOUNDED && step->kind == STEP_OBJECT &&
            work->places[step->parent].trend == TREND_BOUNDED &&
            sums_of(work, path)[work->last].ends > 1) {
            place->owner = step->parent;
            add_to_parent(work, path);
        }
    }
    for (size_t path = 0; path < work->path_count; path++)
        work->places[path].owner = work->places[work->places[path].owner].owner;
}

static struct error *list_holders(struct work *work, struct growth *growth)
{
    AUTO_FREE bool *has_news = calloc(work->path_count, sizeof(*has_news));
    if (!has_news)
        return error_no_memory();
    if (!work->input->timeless)
        VEC_EACH (row, &work->input->censuses[work->last]->rows)
            has_news[work->places[row->path].owner] |= row->file != NULL;
    for (uint32_t path = 0; path < work->path_count; path++) {
        struct place *place = &work->places[path];
        const struct path_total *sums = sums_of(work, path);
        if (place->owner != path)
            continue;
        bool is_slight = place->trend == TREND_BOUNDED &&
                         growth_of(sums->bytes, sums[work->last].bytes) < SLIGHT_BYTES;
        for (size_t i = 0; is_slight && i <= work->last; i++)
            growth->slight_bytes[i] += (double)sums[i].bytes;
        if (place->trend == TREND_BOUNDED && !has_news[path] &&
            sums->bytes == sums[work->last].bytes)
            continue;
        struct growth_holder holder = {.path = path, .trend = place->trend};
        memcpy(holder.totals, sums, (work->last + 1) * sizeof(*sums));
        TRY(VEC_PUSH(&growth->holders, holder));
        place->holder = (uint32_t)growth->holders.count;
    }
    return NULL;
}

struct part_index {
    struct intern_table keys;
    struct VEC(size_t) positions;
};

static void part_index_deinit(struct part_index *index)
{
    intern_deinit(&index->keys);
    vec_deinit(&index->positions);
}

static struct error *add_to_part(struct part_index *index, struct growth_parts *parts,
                                 const struct census_row *row, bool by_site, size_t reading)
{
    struct growth_part part = {.class_name = row->class_name,
                               .file = by_site ? row->file : NULL,
                               .line = by_site ? row->line : 0};
    uintptr_t key[] = {(uintptr_t)parts, (uintptr_t)part.class_name, (uintptr_t)part.file,
                       part.line};
    uint32_t id = 0;
    TRY(intern(&index->keys, key, sizeof(key), &id));
    if (id == index->positions.count) {
        TRY(VEC_PUSH(&index->positions, parts->count));
        TRY(VEC_PUSH(parts, part));
    }
    parts->items[index->positions.items[id]].objects[reading] += row->objects;
    parts->items[index->positions.items[id]].bytes[reading] += row->bytes;
    return NULL;
}

static struct error *list_parts(const struct work *work, struct growth *growth)
{
    AUTO(part_index_deinit) struct part_index index = {0};
    for (size_t i = 0; i <= work->last; i++)
        VEC_EACH (row, &work->input->censuses[i]->rows) {
            uint32_t number = work->places[work->places[row->path].owner].holder;
            TRY(add_to_part(&index, &growth->classes, row, false, i));
            if (number)
                TRY(add_to_part(&index, &growth->holders.items[number - 1].classes, row, false, i));
            if (number && row->file)
                TRY(add_to_part(&index, &growth->holders.items[number - 1].sites, row, true, i));
        }
    return NULL;
}

static int compare_parts(const void *left, const void *right, void *context)
{
    const struct growth_part *a = left, *b = right;
    size_t last = *(const size_t *)context;
    int order =
        COMPARE(growth_of(b->bytes[0], b->bytes[last]), growth_of(a->bytes[0], a->bytes[last]));
    return order ? order : strcmp(a->class_name, b->class_name);
}

static void sort_parts(struct growth_parts *parts, size_t last)
{
    if (parts->count)
        qsort_r(parts->items, parts->count, sizeof(*parts->items), compare_parts, &last);
}

static int compare_holders(const void *left, const void *right, void *context)
{
    const struct growth_holder *a = left, *b = right;
    size_t last = *(const size_t *)context;
    int order = COMPARE(growth_of(b->totals->bytes, b->totals[last].bytes),
                        growth_of(a->totals->bytes, a->totals[last].bytes));
    return order ? order : COMPARE(a->path, b->path);
}

struct error *growth_init(struct growth *growth, const struct growth_input *input)
{
    AUTO(work_deinit)
    struct work work = {.input = input,
                        .steps = input->paths->steps.items,
                        .last = input->clock.count - 1,
                        .path_count = input->paths->steps.count};
    if (!work.path_count)
        return NULL;
    work.places = calloc(work.path_count, sizeof(*work.places));
    work.sums = calloc(work.path_count * input->clock.count, sizeof(*work.sums));
    if (!work.places || !work.sums)
        return error_no_memory();
    find_owners(&work);
    judge_holders(&work);
    TRY(list_holders(&work, growth));
    TRY(list_parts(&work, growth));
    sort_parts(&growth->classes, work.last);
    VEC_EACH (holder, &growth->holders) {
        sort_parts(&holder->classes, work.last);
        sort_parts(&holder->sites, work.last);
    }
    if (growth->holders.count)
        qsort_r(growth->holders.items, growth->holders.count, sizeof(*growth->holders.items),
                compare_holders, &work.last);
    return NULL;
}

void growth_deinit(struct growth *growth)
{
    VEC_EACH (holder, &growth->holders) {
        vec_deinit(&holder->classes);
        vec_deinit(&holder->sites);
    }
    vec_deinit(&growth->holders);
    vec_deinit(&growth->classes);
}
