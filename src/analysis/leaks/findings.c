/* Collects the findings of all processes, and chooses those that a verdict shows. */
#include "judge.h"
#include "memattach/model/counts.h"

#include <string.h>

#define MOST_PARTS 50
#define MOST_BOUNDED 10
#define LEAST_BOUNDED_BYTES 8192
#define MOST_COPIES 8
#define MOST_CHURN 3
#define LEAST_CHURN_SHARE 0.05
#define LEAST_CHURN_OBJECTS 10000

double per_minute(const struct trend_clock *clock, uint64_t at_start, uint64_t at_end)
{
    double seconds = clock->seconds[clock->count - 1] - clock->seconds[trend_start(clock)];
    return seconds > 0 ? (double)growth_of(at_start, at_end) * 60 / seconds : 0;
}

void finding_size_add(struct finding_size *sum, struct finding_size size)
{
    sum->objects += size.objects;
    sum->bytes += size.bytes;
    sum->objects_per_minute += size.objects_per_minute;
    sum->bytes_per_minute += size.bytes_per_minute;
}

struct error *finding_parts_add(struct finding_parts *parts, struct finding_part part)
{
    VEC_EACH (sum, parts) {
        if (sum->class_name != part.class_name || sum->file != part.file || sum->line != part.line)
            continue;
        finding_size_add(&sum->size, part.size);
        return NULL;
    }
    return VEC_PUSH(parts, part);
}

static struct error *add_parts(struct finding_parts *parts, const struct growth_parts *more,
                               const struct trend_clock *clock, enum finding_status status)
{
    size_t start = trend_start(clock), last = clock->count - 1, taken = 0;
    VEC_EACH (part, more) {
        bool matters = part->bytes[last] > (status == FINDING_BOUNDED ? 0 : part->bytes[start]);
        if (!matters || taken++ >= MOST_PARTS)
            continue;
        struct finding_size size = {part->objects[last], part->bytes[last],
                                    per_minute(clock, part->objects[start], part->objects[last]),
                                    per_minute(clock, part->bytes[start], part->bytes[last])};
        TRY(finding_parts_add(
            parts, (struct finding_part){part->class_name, part->file, part->line, size}));
    }
    return NULL;
}

struct error *finding_add_history(const struct judge *judge, struct finding *finding,
                                  const struct trend_clock *clock, const double *bytes)
{
    TRY(VEC_PUSH(&finding->histories, (struct size_history){.pid = judge->series->pid}));
    struct size_history *history = &finding->histories.items[finding->histories.count - 1];
    for (size_t i = 0; i < clock->count; i++)
        TRY(VEC_PUSH(&history->readings,
                     (struct size_reading){.seconds = seconds_into_run(judge, clock->seconds[i]),
                                           .bytes = (uint64_t)bytes[i]}));
    return NULL;
}

/* Finds the finding that an earlier process made for the same path and status, or adds one. */
static struct error *find_finding(struct judge *judge, uint32_t path, enum finding_status status,
                                  struct finding **found)
{
    struct verdict *verdict = judge->verdict;
    const struct step *step = &judge->evidence->paths.steps.items[path];
    uint32_t id = 0;
    TRY(intern(&judge->finding_keys, (uint32_t[]){path, status}, 2 * sizeof(uint32_t), &id));
    if (id == verdict->findings.count) {
        struct finding finding = {.status = status,
                                  .path = path,
                                  .is_spread = !path,
                                  .is_text = step->is_text,
                                  .holder_class = step->name};
        if (path && !judge->series->by_profile) {
            AUTO_FREE char *holder = paths_describe(&judge->evidence->paths, path, NULL);
            TRY(holder ? intern_string(&verdict->strings, holder, &finding.holder)
                       : error_no_memory());
        }
        TRY(VEC_PUSH(&verdict->findings, finding));
    }
    *found = &verdict->findings.items[id];
    return NULL;
}

struct error *findings_add_holder(struct judge *judge, const struct trend_clock *clock,
                                  const struct growth_holder *holder)
{
    enum finding_status status = holder->trend == TREND_GROWING     ? FINDING_GROWING
                                 : holder->trend == TREND_UNSETTLED ? FINDING_UNSETTLED
                                                                    : FINDING_BOUNDED;
    const struct step *step = &judge->evidence->paths.steps.items[holder->path];
    bool could_be_cache = !step->on_stack && step->kind != STEP_THREAD &&
                          (step->kind != STEP_ROOT || judge->series->by_profile);
    if (status == FINDING_BOUNDED && !could_be_cache)
        return NULL;
    struct finding *finding = NULL;
    TRY(find_finding(judge, holder->path, status, &finding));
    const struct path_total *start = &holder->totals[trend_start(clock)];
    const struct path_total *end = &holder->totals[clock->count - 1];
    finding_size_add(&finding->size,
                     (struct finding_size){end->objects, end->bytes,
                                           per_minute(clock, start->objects, end->objects),
                                           per_minute(clock, start->bytes, end->bytes)});
    finding->length += end->length;
    finding->length_per_minute += per_minute(clock, start->length, end->length);
    VEC_EACH (site, &holder->sites)
        finding->new_bytes += site->bytes[clock->count - 1];
    TRY(add_parts(&finding->classes, &holder->classes, clock, status));
    TRY(add_parts(&finding->sites, &holder->sites, clock, status));
    double bytes[TREND_MOST_READINGS] = {0};
    for (size_t i = 0; i < clock->count; i++)
        bytes[i] = (double)holder->totals[i].bytes;
    return finding_add_history(judge, finding, clock, bytes);
}

static int compare_parts_by_growth(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->size.bytes_per_minute, a->size.bytes_per_minute);
}

static int compare_parts_by_size(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->size.bytes, a->size.bytes);
}

static double weight_of(const struct finding *finding)
{
    return finding->status == FINDING_CHURN     ? finding->allocated_per_minute
           : finding->status == FINDING_BOUNDED ? (double)finding->new_bytes
                                                : finding->size.bytes_per_minute;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->status != b->status ? COMPARE(a->status, b->status)
                                  : COMPARE(weight_of(b), weight_of(a));
}

static bool is_same_line(const struct finding_part *part, const struct profile_site *site)
{
    return part->line == site->line && !strcmp(part->file, site->file);
}

static bool is_kept_by_something(const struct verdict *verdict, const struct profile_site *site)
{
    VEC_EACH (finding, &verdict->findings)
        VEC_EACH (part, &finding->sites)
            if (finding_is_suspect(finding) && !finding->is_native && is_same_line(part, site) &&
                part->size.objects * 10 > site->counts.allocated)
                return true;
    return false;
}

static struct error *add_churn(struct verdict *verdict, const struct profile_site *site)
{
    const struct profile *profile = verdict->profile;
    struct finding *finding = NULL;
    VEC_EACH (known, &verdict->findings)
        if (known->status == FINDING_CHURN && is_same_line(known->sites.items, site))
            finding = known;
    if (!finding) {
        TRY(VEC_PUSH(&verdict->findings,
                     (struct finding){.status = FINDING_CHURN, .path = HEAP_NONE}));
        finding = &verdict->findings.items[verdict->findings.count - 1];
    }
    finding->allocated_per_minute +=
        (double)site->counts.allocated * 60 / MAX(profile->duration_seconds, 0.001);
    struct finding_part part = {.class_name = site->class_name,
                                .size.objects = site->counts.allocated,
                                .size.bytes = site->counts.allocated_bytes};
    TRY(VEC_PUSH(&finding->classes, part));
    part.file = site->file;
    part.line = site->line;
    return VEC_PUSH(&finding->sites, part);
}

/* At least 0.2% of all allocations, of which most are freed and under a tenth survive. */
static bool is_short_lived(const struct profile_counts *counts, const struct profile *profile)
{
    return counts->allocated * 500 >= profile->totals.allocated &&
           counts->freed * 2 > counts->allocated &&
           counts_survivors(counts) * 10 < counts->allocated;
}

static struct error *find_churn(struct verdict *verdict)
{
    VEC_EACH (site, &verdict->profile->sites)
        if (is_short_lived(&site->counts, verdict->profile) && !is_kept_by_something(verdict, site))
            TRY(add_churn(verdict, site));
    return NULL;
}

/* The stack through the site that has most survivors, or for churn most allocations. */
static const struct profile_stack *find_stack(const struct profile *profile,
                                              const struct finding_part *part, bool churn)
{
    const struct profile_stack *best = NULL;
    uint64_t most = 0;
    VEC_EACH (stack, &profile->stacks) {
        const struct profile_site *site = &profile->sites.items[stack->site];
        uint64_t weight = churn ? stack->counts.allocated
                                : counts_survivors(&stack->counts) * 16 + stack->counts.live;
        if (weight > most && is_same_line(part, site) &&
            !strcmp(part->class_name, site->class_name)) {
            best = stack;
            most = weight;
        }
    }
    return best;
}

static struct error *add_stack(struct finding *finding, const struct profile *profile)
{
    const struct profile_stack *stack = NULL;
    for (size_t i = 0; i < finding->sites.count && !stack; i++)
        stack = find_stack(profile, &finding->sites.items[i], finding->status == FINDING_CHURN);
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; i < count; i++) {
        struct profile_frame frame = profile->frames.items[frames[i]];
        frame.method = profile_frame_name(&frame);
        TRY(VEC_PUSH(&finding->stack, frame));
    }
    return NULL;
}

static bool grows_elsewhere(const struct verdict *verdict, const struct finding *finding,
                            const struct finding_part *site)
{
    VEC_EACH (other, &verdict->findings)
        VEC_EACH (part, &other->sites)
            if (other != finding && other->status == FINDING_GROWING && !other->is_duplicate &&
                !other->is_native && part->file == site->file && part->line == site->line)
                return true;
    return false;
}

static bool is_vm_table(const struct finding *finding)
{
    return !strcmp(finding->holder_class, "(VM)") ||
           !strcmp(finding->holder_class, "(Symbol table)");
}

static bool has_growing_holder(const struct verdict *verdict)
{
    VEC_EACH (finding, &verdict->findings)
        if (finding->status == FINDING_GROWING && finding->holder && !is_vm_table(finding))
            return true;
    return false;
}

/* Whether a VM table only grows with another finding: the VM keeps the name of each Symbol, method
 * and constant. */
static bool is_bookkeeping(const struct verdict *verdict, const struct finding *table)
{
    double visible = 0, elsewhere = 0;
    VEC_EACH (part, &table->classes)
        visible += *part->class_name != '(' ? part->size.objects_per_minute : 0;
    VEC_EACH (site, &table->sites)
        if (!strcmp(site->class_name, "String") && grows_elsewhere(verdict, table, site))
            elsewhere += site->size.objects_per_minute;
    return elsewhere * 3 >= visible && has_growing_holder(verdict);
}

/* A stack may keep the last version of a collection that grows by being copied. */
static bool is_old_version(const struct judge *judge, const struct finding *finding)
{
    return judge->evidence->paths.steps.items[finding->path].on_stack &&
           finding->size.objects <= MOST_COPIES && finding->sites.count &&
           grows_elsewhere(judge->verdict, finding, finding->sites.items);
}

static bool is_duplicate(const struct judge *judge, const struct finding *finding)
{
    return finding->holder && (is_vm_table(finding) ? is_bookkeeping(judge->verdict, finding)
                                                    : is_old_version(judge, finding));
}

static bool is_worth_showing(const struct verdict *verdict, const struct finding *finding,
                             size_t rank)
{
    const struct profile *profile = verdict->profile;
    double allocated = finding->allocated_per_minute * profile->duration_seconds / 60;
    if (finding->status == FINDING_CHURN)
        return rank < MOST_CHURN && allocated >= LEAST_CHURN_OBJECTS &&
               allocated >= (double)profile->totals.allocated * LEAST_CHURN_SHARE;
    return finding->status != FINDING_BOUNDED ||
           (rank < MOST_BOUNDED && finding->new_bytes >= LEAST_BOUNDED_BYTES);
}

struct error *findings_finish(struct judge *judge)
{
    struct verdict *verdict = judge->verdict;
    TRY(find_churn(verdict));
    VEC_SORT(&verdict->findings, compare_findings);
    VEC_EACH (finding, &verdict->findings)
        finding->is_duplicate = is_duplicate(judge, finding);
    AUTO_FREE bool *listed = NULL;
    TRY(ALLOCATE(listed, judge->evidence->paths.steps.count));
    size_t kept = 0, counts[FINDING_CHURN + 1] = {0};
    VEC_EACH (finding, &verdict->findings) {
        bool has_path = finding->path != HEAP_NONE;
        /* Processes may give one holder different statuses, and only the worst is listed. */
        if (finding->is_duplicate || (has_path && listed[finding->path]) ||
            !is_worth_showing(verdict, finding, counts[finding->status])) {
            finding_deinit(finding);
            continue;
        }
        if (has_path)
            listed[finding->path] = true;
        counts[finding->status]++;
        int (*order)(const void *, const void *) =
            finding_is_suspect(finding) ? compare_parts_by_growth : compare_parts_by_size;
        VEC_SORT(&finding->classes, order);
        VEC_SORT(&finding->sites, order);
        verdict->findings.items[kept++] = *finding;
    }
    verdict->findings.count = kept;
    verdict->growing_findings = counts[FINDING_GROWING];
    VEC_EACH (finding, &verdict->findings)
        TRY(add_stack(finding, finding->is_native ? verdict->profile->native : verdict->profile));
    return NULL;
}
