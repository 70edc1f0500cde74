#include "memattach/analysis/causes.h"
#include "memattach/analysis/selection.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/source.h"

#include <string.h>

#define BASELINE_ROWS 256
#define MOST_CAUSES 10
#define MOST_RECENT 10
#define MOST_FRAMES 200
#define LEAST_SHARE_DIVISOR 100 /* a cause has at least one part in this many of the rise */

#define BOOT_SECONDS 120
#define YOUNG_SECONDS 300
#define YOUNG_OBJECTS 50000000
#define WARM_UP_BYTES_PER_OBJECT 100 /* at most; nearly all of a warm-up's objects are garbage */

/* The paths that share an application's line and a context. */
struct group {
    uint64_t key, bytes;
    const struct selected_path *heaviest;
    const struct profile_frame *frame; /* the application's, or null */
};

struct grouping {
    struct selection selection;
    struct intern_table keys;
    struct VEC(struct group) groups;
};

static void grouping_deinit(struct grouping *grouping)
{
    selection_deinit(&grouping->selection);
    intern_deinit(&grouping->keys);
    vec_deinit(&grouping->groups);
}

static const struct profile_frame *first_own_frame(const struct profile *profile,
                                                   const struct profile_stack *stack,
                                                   const bool *is_own)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; i < count; i++)
        if (is_own[frames[i]])
            return &profile->frames.items[frames[i]];
    return NULL;
}

static uint64_t key_of(const struct profile_site *site, const struct profile_frame *frame)
{
    const char *file = frame ? frame->file : site->file;
    uint64_t parts[] = {intern_hash(file, strlen(file)), frame ? frame->line : site->line,
                        site->context ? intern_hash(site->context, strlen(site->context)) : 0};
    return intern_hash(parts, sizeof(parts));
}

static struct error *group_paths(struct grouping *grouping, const struct profile *profile,
                                 enum rows_order measure)
{
    AUTO_FREE bool *is_own = NULL;
    TRY(selection_init(&grouping->selection, profile, NULL, NULL));
    TRY(ALLOCATE(is_own, profile->frames.count));
    VEC_EACH (frame, &profile->frames)
        is_own[frame - profile->frames.items] =
            !frame->is_c && source_is_application(frame->file, profile->directory);
    VEC_EACH (path, &grouping->selection.paths) {
        uint64_t bytes = counts_weight(&path->counts, measure);
        if (!bytes)
            continue;
        const struct profile_frame *frame = first_own_frame(profile, path->stack, is_own);
        uint64_t key = key_of(path->site, frame);
        uint32_t id = 0;
        TRY(intern(&grouping->keys, &key, sizeof(key), &id));
        if (id >= grouping->groups.count)
            TRY(VEC_PUSH(&grouping->groups, (struct group){key, 0, path, frame}));
        struct group *group = &grouping->groups.items[id];
        group->bytes += bytes;
        if (path->stack &&
            (!group->heaviest->stack || bytes > counts_weight(&group->heaviest->counts, measure)))
            *group = (struct group){key, group->bytes, path, frame};
    }
    return NULL;
}

static int compare_groups(const void *left, const void *right)
{
    return COMPARE(((const struct group *)right)->bytes, ((const struct group *)left)->bytes);
}

static int compare_rows(const void *left, const void *right)
{
    return COMPARE(((const struct baseline_row *)left)->key,
                   ((const struct baseline_row *)right)->key);
}

void baseline_deinit(struct baseline *baseline)
{
    vec_deinit(&baseline->rows);
    baseline->time = 0;
}

struct error *baseline_take(struct baseline *baseline, const struct profile *profile)
{
    AUTO(grouping_deinit) struct grouping grouping = {0};
    TRY(group_paths(&grouping, profile, ROWS_MOST_BYTES));
    VEC_SORT(&grouping.groups, compare_groups);
    grouping.groups.count = MIN(grouping.groups.count, BASELINE_ROWS);
    baseline->rows.count = 0;
    VEC_EACH (group, &grouping.groups)
        TRY(VEC_PUSH(&baseline->rows, (struct baseline_row){group->key, group->bytes}));
    VEC_SORT(&baseline->rows, compare_rows);
    return NULL;
}

struct error *baseline_copy(struct baseline *copy, const struct baseline *original)
{
    copy->time = original->time;
    copy->rows.count = 0;
    VEC_EACH (row, &original->rows)
        TRY(VEC_PUSH(&copy->rows, *row));
    return NULL;
}

static struct error *add_frame(struct incident *incident, struct incident_cause *cause,
                               struct profile_frame frame)
{
    cause->is_loading |=
        !strcmp(frame.label, "require") || !strcmp(frame.label, "require_relative");
    if (cause->stack.count == MOST_FRAMES)
        return NULL;
    TRY(incident_text(incident, frame.label, &frame.label));
    TRY(incident_text(incident, frame.method, &frame.method));
    TRY(incident_text(incident, frame.file, &frame.file));
    return VEC_PUSH(&cause->stack, frame);
}

static struct error *add_cause(struct incident *incident, const struct profile *profile,
                               const struct group *group)
{
    const struct profile_site *site = group->heaviest->site;
    const struct profile_frame *frame = group->frame;
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, group->heaviest->stack, &count);
    TRY(VEC_PUSH(
        &incident->causes,
        (struct incident_cause){.line = frame ? frame->line : site->line, .bytes = group->bytes}));
    struct incident_cause *cause = &incident->causes.items[incident->causes.count - 1];
    TRY(incident_text(incident, frame ? frame->file : site->file, &cause->file));
    TRY(incident_text(incident, frame ? profile_frame_name(frame) : "", &cause->method));
    TRY(incident_text(incident, site->context, &cause->context));
    for (size_t i = 0; i < count; i++)
        TRY(add_frame(incident, cause, profile->frames.items[frames[i]]));
    return NULL;
}

static struct error *add_to_recent(struct incident *incident, struct intern_table *names,
                                   const struct profile *profile, const struct profile_site *site)
{
    struct incident_runs *recent = &incident->recent;
    uint32_t id = 0;
    TRY(intern(names, site->context, strlen(site->context), &id));
    if (id >= recent->count) {
        const struct profile_context *context = profile_find_context(profile, site->context);
        struct incident_run run = {.is_job = context && context->is_job};
        TRY(incident_text(incident, site->context, &run.name));
        TRY(VEC_PUSH(recent, run));
    }
    recent->items[id].bytes += counts_allocated_bytes(&site->counts);
    return NULL;
}

struct error *causes_add_recent(struct incident *incident, const struct profile *profile)
{
    struct incident_runs *recent = &incident->recent;
    double seconds = profile->duration_seconds + (recent->count ? recent->items->seconds : 0);
    AUTO(intern_deinit) struct intern_table names = {0};
    VEC_EACH (run, recent)
        TRY(intern(&names, run->name, strlen(run->name), &(uint32_t){0}));
    VEC_EACH (site, &profile->sites)
        if (site->context && counts_allocated_bytes(&site->counts))
            TRY(add_to_recent(incident, &names, profile, site));
    incident_sort_runs(recent, MOST_RECENT);
    VEC_EACH (run, recent)
        run->seconds = seconds;
    VEC_EACH (context, &profile->contexts)
        incident->largest_run_peak_bytes =
            MAX(incident->largest_run_peak_bytes, context->largest_peak_bytes);
    return NULL;
}

static struct error *fill_causes(struct incident *incident, const struct profile *profile,
                                 const struct baseline *baseline)
{
    AUTO(grouping_deinit) struct grouping grouping = {0};
    TRY(group_paths(&grouping, profile, ROWS_MOST_AT_PEAK));
    VEC_EACH (group, &grouping.groups) {
        const struct baseline_row *before =
            VEC_FIND(&baseline->rows, &(struct baseline_row){.key = group->key}, compare_rows);
        group->bytes -= before ? MIN(before->bytes, group->bytes) : 0;
        incident->explained_bytes += group->bytes;
    }
    VEC_SORT(&grouping.groups, compare_groups);
    VEC_EACH (group, &grouping.groups)
        if (incident->causes.count < MOST_CAUSES &&
            group->bytes >
                MAX(incident_rise(incident), incident->explained_bytes) / LEAST_SHARE_DIVISOR)
            TRY(add_cause(incident, profile, group));
    return NULL;
}

struct error *causes_find(struct incident *incident, const struct profile *profile,
                          const struct baseline *baseline)
{
    incident_clear_causes(incident);
    struct error *error = fill_causes(incident, profile, baseline);
    if (error)
        incident_clear_causes(incident);
    return error;
}

static const char *sampled_context(const struct incident *incident, struct finding_cause line)
{
    VEC_EACH (cause, &incident->causes)
        if (cause->line == line.line && !strcmp(cause->file, line.file))
            return cause->context;
    return NULL;
}

/* A finding knows its rate, and the incident for how long RSS grew. */
static struct error *add_finding(struct incident *incident, struct incident *found,
                                 const struct finding *finding)
{
    double bytes = MIN((double)finding->size.bytes,
                       finding->size.bytes_per_minute * incident->rise_seconds / 60);
    TRY(VEC_PUSH(&found->causes,
                 (struct incident_cause){.line = finding->cause.line,
                                         .context = sampled_context(incident, finding->cause),
                                         .file = finding->cause.file,
                                         .method = finding->cause.method,
                                         .bytes = (uint64_t)MAX(bytes, 0)}));
    struct incident_cause *cause = &found->causes.items[found->causes.count - 1];
    VEC_EACH (frame, &finding->stack)
        TRY(add_frame(incident, cause, *frame));
    return NULL;
}

struct error *causes_take_from_verdict(struct incident *incident)
{
    AUTO(incident_deinit) struct incident found = {0};
    VEC_EACH (finding, &incident->verdict.findings)
        if (finding->status == FINDING_GROWING && finding->cause.file &&
            found.causes.count < MOST_CAUSES)
            TRY(add_finding(incident, &found, finding));
    if (!found.causes.count)
        return NULL;
    SWAP(incident->causes, found.causes);
    incident->explained_bytes = 0;
    VEC_EACH (cause, &incident->causes)
        incident->explained_bytes += cause->bytes;
    return NULL;
}

static bool is_loading_code(const struct incident *incident)
{
    uint64_t loading = 0, other = 0;
    VEC_EACH (cause, &incident->causes)
        *(cause->is_loading && !cause->context ? &loading : &other) += cause->bytes;
    return !incident->sampled || loading > other;
}

bool causes_are_warm_up(const struct incident *incident, struct maturity maturity)
{
    uint64_t rise = incident_rise(incident);
    if (incident->rss_after_bytes < incident->rss_before_bytes + rise / 2)
        return false;
    if (maturity.age_seconds < BOOT_SECONDS && is_loading_code(incident))
        return true;
    bool is_young =
        maturity.age_seconds < YOUNG_SECONDS || maturity.allocated_before < YOUNG_OBJECTS;
    bool is_spread = incident->largest_run_peak_bytes < rise / 3 &&
                     (!incident->causes.count || incident->causes.items->bytes < rise / 2);
    return is_young && is_spread && maturity.allocated_since > rise / WARM_UP_BYTES_PER_OBJECT;
}
