#include "memattach/analysis/comparison.h"
#include "memattach/base/scope.h"
#include "memattach/protocol/queue.h"
#include "memattach/protocol/ring.h"

#include <math.h>
#include <string.h>

/* Standard deviations. A report has thousands of rows, and chance should move none of them. */
#define NOISE_DEVIATIONS 4
/* Runs of the same code differ a little, as caches fill and tables grow. */
#define LEAST_SHARE 0.01
#define LEAST_OBJECTS_A_RUN 0.5
#define LEAST_BYTES_A_RUN 64
/* Some lines allocate more or less with each GC. Where no context has changed, a row must have
 * this share of all. */
#define LEAST_SHARE_OF_ALL 0.001

#define FIELDS (sizeof(struct profile_counts) / sizeof(uint64_t))

/* Counts of a selection, which says how they were sampled. */
struct measure {
    const struct selection *selection;
    const struct profile_counts *counts;
    bool estimated;
    double scale;
};

static double amount_of(struct measure measure, enum rows_order order)
{
    return (double)counts_weight(measure.counts, order) * measure.scale;
}

/* An upper bound, as it takes all sampled bytes to have had the widest gap. */
static double variance_of(struct measure measure, enum rows_order order)
{
    const struct profile *profile = measure.selection->profile;
    const struct profile_counts *counts = measure.counts;
    double objects = (double)counts->allocated, samples = (double)counts->byte_samples;
    double rate =
        MAX(profile->sample_rate, 1) *
        (measure.estimated && profile->sample_rate <= 1 ? MAX(profile->stack_rate, 1) : 1.0);
    double variance = objects * (rate - 1);
    if (order == ROWS_MOST_ALLOCATED_BYTES) {
        const struct profile_counts *all = &profile->totals;
        double owned = (double)counts->allocated_owned_bytes;
        /* In a later interval, the gap has grown with the earlier ones. */
        double gap =
            (double)MAX(sample_gap_after(all->allocated_owned_bytes),
                        MIN(all->allocated_owned_bytes / MAX(all->byte_samples, 1), MOST_GAP));
        /* It is wider still while the process is busy. */
        uint32_t widest = MOST_GAP * RING_MOST_BYTE_THINNING;
        gap = fmax(gap, fmin(owned / fmax(samples, 1), widest));
        bool divides_owned = measure.estimated && profile->sample_rate <= 1;
        double each =
            ((double)counts->allocated_bytes + (divides_owned ? owned : 0)) / fmax(objects, 1);
        variance = variance * each * each + gap * fmin(owned, samples * gap);
    }
    return variance * measure.scale * measure.scale;
}

/* The change from one to the other, or 0 if sampling may explain it. */
static double sure_change(struct measure before, struct measure after, enum rows_order order)
{
    double change = amount_of(after, order) - amount_of(before, order);
    double noise = NOISE_DEVIATIONS * sqrt(variance_of(before, order) + variance_of(after, order));
    return fabs(change) > noise + amount_of(before, order) * 1e-9 ? change : 0;
}

static double increase_of(struct measure before, struct measure after, enum rows_order order)
{
    double change = sure_change(before, after, order), base = amount_of(before, order);
    return change == 0 ? 0 : base > 0 ? change / base : INFINITY;
}

static bool is_task(const struct profile_context *context)
{
    return context->is_job &&
           (!strcmp(context->name, "rake") || !strncmp(context->name, "rake ", 5));
}

/* A Rake task beside jobs is their runner, and allocates more with each of them. */
static bool has_jobs(const struct profile *profile)
{
    VEC_EACH (context, &profile->contexts)
        if (context->is_job && !is_task(context))
            return true;
    return false;
}

struct builder {
    struct comparison *comparison;
    struct intern_table names; /* by index in the comparison's contexts, until those are sorted */
};

static void builder_deinit(struct builder *builder)
{
    intern_deinit(&builder->names);
}

static struct error *find(struct builder *builder, const char *name, struct context_change **found)
{
    uint32_t id = 0;
    name = name ? name : PROFILE_NO_CONTEXT;
    TRY(intern(&builder->names, name, strlen(name), &id));
    if (id == builder->comparison->contexts.count)
        TRY(VEC_PUSH(&builder->comparison->contexts,
                     (struct context_change){.name = name, .is_compared = true}));
    *found = &builder->comparison->contexts.items[id];
    return NULL;
}

static struct error *add_side(struct builder *builder, const struct selection *selection,
                              bool is_after)
{
    struct context_change *change;
    bool tasks_are_runners = has_jobs(selection->profile);
    VEC_EACH (context, &selection->profile->contexts) {
        TRY(find(builder, context->name, &change));
        *(is_after ? &change->runs_after : &change->runs_before) = profile_context_runs(context);
        change->is_compared &= !(tasks_are_runners && is_task(context));
    }
    VEC_EACH (chosen, &selection->sites) {
        TRY(find(builder, chosen->site->context, &change));
        profile_counts_add(is_after ? &change->after : &change->before, &chosen->counts);
        change->estimated |= chosen->estimated;
    }
    return NULL;
}

/* What rounding has taken from the earlier counts goes to the next, so that sums stay true. */
static void scale_counts(struct profile_counts *counts, double scale, double carried[FIELDS])
{
    uint64_t *fields = (uint64_t *)counts, samples = counts->byte_samples;
    for (size_t i = 0; i < FIELDS && scale < 1; i++) {
        if (!fields[i])
            continue;
        double exact = (double)fields[i] * scale + carried[i], rounded = fmax(round(exact), 0);
        fields[i] = (uint64_t)rounded;
        carried[i] = exact - rounded;
    }
    counts->byte_samples = samples;
}

/* 0 if the site's context is not compared. */
static struct error *scale_of(struct builder *builder, const struct profile_site *site,
                              bool is_after, double *scale)
{
    struct context_change *change;
    TRY(find(builder, site->context, &change));
    double own = (double)(is_after ? change->runs_after : change->runs_before);
    *scale = change->is_compared ? (double)MIN(change->runs_before, change->runs_after) / own : 0;
    return NULL;
}

static struct error *scale_side(struct builder *builder, const struct selection *whole,
                                bool is_after)
{
    struct selection *part = is_after ? &builder->comparison->after : &builder->comparison->before;
    double scale = 0, site_carry[FIELDS] = {0}, path_carry[FIELDS] = {0};
    part->profile = whole->profile;
    part->estimated = whole->estimated;
    VEC_EACH (each, &whole->sites) {
        struct selected_site site = *each;
        TRY(scale_of(builder, site.site, is_after, &scale));
        if (scale == 0)
            continue;
        scale_counts(&site.counts, scale, site_carry);
        profile_counts_add(&part->totals, &site.counts);
        TRY(VEC_PUSH(&part->sites, site));
    }
    VEC_EACH (each, &whole->paths) {
        struct selected_path path = *each;
        TRY(scale_of(builder, path.site, is_after, &scale));
        if (scale == 0)
            continue;
        scale_counts(&path.counts, scale, path_carry);
        TRY(VEC_PUSH(&part->paths, path));
    }
    return NULL;
}

static int compare_contexts(const void *left, const void *right)
{
    const struct context_change *a = left, *b = right;
    int result = COMPARE(b->is_compared, a->is_compared);
    if (!result)
        result = COMPARE(b->byte_increase, a->byte_increase);
    if (!result)
        result = COMPARE(counts_allocated_bytes(&b->before) + counts_allocated_bytes(&b->after),
                         counts_allocated_bytes(&a->before) + counts_allocated_bytes(&a->after));
    return result ? result : strcmp(a->name, b->name);
}

static void judge_context(struct comparison *comparison, struct context_change *context,
                          const struct selection *before, const struct selection *after)
{
    context->is_compared &=
        context->runs_before && context->runs_after &&
        !(counts_are_empty(&context->before) && counts_are_empty(&context->after));
    if (!context->is_compared)
        return;
    struct measure first = {before, &context->before, context->estimated,
                            1 / (double)context->runs_before};
    struct measure second = {after, &context->after, context->estimated,
                             1 / (double)context->runs_after};
    context->object_increase = increase_of(first, second, ROWS_MOST_ALLOCATED);
    context->byte_increase = increase_of(first, second, ROWS_MOST_ALLOCATED_BYTES);
    comparison->compared++;
    comparison->runs =
        MIN(comparison->runs + MIN(context->runs_before, context->runs_after), COUNTS_LIMIT);
}

struct error *comparison_init(struct comparison *comparison, const struct selection *before,
                              const struct selection *after, bool uses_contexts,
                              double most_increase)
{
    comparison->most_increase = most_increase;
    comparison->byte_increase = increase_of(
        (struct measure){before, &before->totals, before->estimated, 1},
        (struct measure){after, &after->totals, after->estimated, 1}, ROWS_MOST_ALLOCATED_BYTES);
    if (!uses_contexts || !before->profile->contexts.count || !after->profile->contexts.count)
        return NULL;

    AUTO(builder_deinit) struct builder builder = {.comparison = comparison};
    TRY(add_side(&builder, before, false));
    TRY(add_side(&builder, after, true));
    VEC_EACH (context, &comparison->contexts)
        judge_context(comparison, context, before, after);
    TRY(scale_side(&builder, before, false));
    TRY(scale_side(&builder, after, true));
    VEC_SORT(&comparison->contexts, compare_contexts);
    while (comparison->contexts.count) { /* those that a filter has emptied come last */
        const struct context_change *last =
            &comparison->contexts.items[comparison->contexts.count - 1];
        if (!counts_are_empty(&last->before) || !counts_are_empty(&last->after))
            break;
        comparison->contexts.count--;
    }
    if (comparison->compared)
        comparison->byte_increase = comparison->contexts.items->byte_increase;
    return NULL;
}

void comparison_deinit(struct comparison *comparison)
{
    vec_deinit(&comparison->contexts);
    selection_deinit(&comparison->before);
    selection_deinit(&comparison->after);
}

bool context_has_changed(const struct comparison *comparison, const struct context_change *context)
{
    return fmax(fabs(context->object_increase), fabs(context->byte_increase)) >= LEAST_SHARE ||
           (context->is_compared && exceeds_limit(comparison, context->byte_increase));
}

/* A row may belong to any of the contexts, so the one with the fewest runs sets the least change.
 */
static bool is_notable(const struct comparison *comparison, const struct change *change,
                       double fewest_runs, bool is_steady, enum rows_order order)
{
    struct measure before = {&comparison->before, change->before, change->estimated, 1};
    struct measure after = {&comparison->after, change->after, change->estimated, 1};
    double least =
        fewest_runs * (order_is_of_bytes(order) ? LEAST_BYTES_A_RUN : LEAST_OBJECTS_A_RUN);
    if (is_steady)
        least = fmax(least,
                     (double)counts_weight(&comparison->before.totals, order) * LEAST_SHARE_OF_ALL);
    return fabs(sure_change(before, after, order)) >
           fmax(least, amount_of(before, order) * LEAST_SHARE);
}

struct error *comparison_changes(const struct comparison *comparison, enum rows_grouping by,
                                 enum rows_order order, struct changes *changes)
{
    TRY(changes_init(changes, &comparison->before, &comparison->after, by, order));
    uint64_t fewest = UINT64_MAX;
    bool is_steady = true;
    for (size_t i = 0; i < comparison->compared; i++) {
        const struct context_change *context = &comparison->contexts.items[i];
        fewest = MIN(fewest, MIN(context->runs_before, context->runs_after));
        is_steady &= !context_has_changed(comparison, context);
    }
    size_t kept = 0;
    VEC_EACH (change, &changes->list)
        if (is_notable(comparison, change, (double)fewest, is_steady, ROWS_MOST_ALLOCATED) ||
            is_notable(comparison, change, (double)fewest, is_steady, ROWS_MOST_ALLOCATED_BYTES))
            changes->list.items[kept++] = *change;
    changes->list.count = kept;
    return NULL;
}
