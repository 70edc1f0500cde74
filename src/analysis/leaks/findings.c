#include "findings.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#include <string.h>

#define MOST_PARTS 50
#define MOST_BOUNDED 10
#define LEAST_BOUNDED_BYTES 8192
#define MOST_COPIES 8
#define MOST_CHURN 3
#define LEAST_CHURN_SHARE 0.05
#define LEAST_CHURN_OBJECTS 10000

void finding_deinit(struct finding *finding)
{
    vec_deinit(&finding->classes);
    vec_deinit(&finding->sites);
    vec_deinit(&finding->pids);
    vec_deinit(&finding->histories);
}

double per_minute(const struct trend_clock *clock, uint64_t at_start, uint64_t at_end)
{
    double seconds = clock->seconds[clock->count - 1] - clock->seconds[trend_start(clock)];
    return seconds > 0 ? (double)growth_of(at_start, at_end) * 60 / seconds : 0;
}

struct error *finding_parts_add(struct finding_parts *parts, struct finding_part part)
{
    VEC_EACH (sum, parts) {
        if (sum->class_name != part.class_name || sum->file != part.file || sum->line != part.line)
            continue;
        sum->objects += part.objects;
        sum->bytes += part.bytes;
        sum->objects_per_minute += part.objects_per_minute;
        sum->bytes_per_minute += part.bytes_per_minute;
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
        TRY(finding_parts_add(
            parts,
            (struct finding_part){part->class_name, part->file, part->line, part->objects[last],
                                  part->bytes[last],
                                  per_minute(clock, part->objects[start], part->objects[last]),
                                  per_minute(clock, part->bytes[start], part->bytes[last])}));
    }
    return NULL;
}

struct error *findings_add_holder(struct verdict *verdict, struct intern_table *known,
                                  const struct series *series, const struct trend_clock *clock,
                                  const struct growth_holder *holder)
{
    enum finding_status status = holder->trend == TREND_GROWING     ? FINDING_GROWING
                                 : holder->trend == TREND_UNSETTLED ? FINDING_UNSETTLED
                                                                    : FINDING_BOUNDED;
    const struct step *step = &verdict->evidence->paths.steps.items[holder->path];
    if (status == FINDING_BOUNDED && (step->on_stack || step->kind == STEP_THREAD ||
                                      (step->kind == STEP_ROOT && !series->by_profile)))
        return NULL;
    uint32_t id = 0;
    TRY(intern(known, (uint32_t[]){holder->path, status}, 2 * sizeof(uint32_t), &id));
    if (id == verdict->findings.count)
        TRY(VEC_PUSH(&verdict->findings,
                     (struct finding){.status = status,
                                      .path = holder->path,
                                      .has_holder = holder->path && !series->by_profile,
                                      .is_text = step->is_text,
                                      .holder_class = step->name}));
    struct finding *finding = &verdict->findings.items[id];
    const struct path_total *start = &holder->totals[trend_start(clock)];
    const struct path_total *end = &holder->totals[clock->count - 1];
    finding->objects += end->objects;
    finding->bytes += end->bytes;
    finding->length += end->length;
    finding->objects_per_minute += per_minute(clock, start->objects, end->objects);
    finding->bytes_per_minute += per_minute(clock, start->bytes, end->bytes);
    finding->length_per_minute += per_minute(clock, start->length, end->length);
    VEC_EACH (site, &holder->sites)
        finding->born_bytes += site->bytes[clock->count - 1];
    TRY(add_parts(&finding->classes, &holder->classes, clock, status));
    TRY(add_parts(&finding->sites, &holder->sites, clock, status));
    struct finding_history history = {series->pid, .clock = *clock};
    for (size_t i = 0; i < clock->count; i++)
        history.bytes[i] = holder->totals[i].bytes;
    TRY(VEC_PUSH(&finding->histories, history));
    return VEC_PUSH(&finding->pids, series->pid);
}

static int compare_parts_by_growth(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->bytes_per_minute, a->bytes_per_minute);
}

static int compare_parts_by_size(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->bytes, a->bytes);
}

static double weight_of(const struct finding *finding)
{
    return finding->status == FINDING_CHURN     ? finding->allocated_per_minute
           : finding->status == FINDING_BOUNDED ? (double)finding->born_bytes
                                                : finding->bytes_per_minute;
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
            if (finding->status <= FINDING_UNSETTLED && !finding->is_native &&
                is_same_line(part, site) && part->objects * 10 > site->counts.allocated)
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
                                .objects = site->counts.allocated,
                                .bytes = site->counts.allocated_bytes};
    TRY(VEC_PUSH(&finding->classes, part));
    part.file = site->file;
    part.line = site->line;
    return VEC_PUSH(&finding->sites, part);
}

static struct error *find_churn(struct verdict *verdict)
{
    const struct profile *profile = verdict->profile;
    VEC_EACH (site, &profile->sites) {
        const struct profile_counts *counts = &site->counts;
        if (counts->allocated * 500 >= profile->totals.allocated &&
            counts->freed * 2 > counts->allocated &&
            counts_survivors(counts) * 10 < counts->allocated &&
            !is_kept_by_something(verdict, site))
            TRY(add_churn(verdict, site));
    }
    return NULL;
}

/* Of the stacks through the site, the one whose objects last. */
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

static bool grows_elsewhere(const struct verdict *verdict, const struct finding *echo,
                            const struct finding_part *site)
{
    VEC_EACH (other, &verdict->findings)
        VEC_EACH (part, &other->sites)
            if (other != echo && other->status == FINDING_GROWING && !other->is_echo &&
                !other->is_native && part->file == site->file && part->line == site->line)
                return true;
    return false;
}

static bool is_table(const struct finding *finding)
{
    return !strcmp(finding->holder_class, "(VM)") ||
           !strcmp(finding->holder_class, "(Symbol table)");
}

static bool has_growing_holder(const struct verdict *verdict)
{
    VEC_EACH (finding, &verdict->findings)
        if (finding->status == FINDING_GROWING && finding->has_holder && !is_table(finding))
            return true;
    return false;
}

/* The VM keeps the name of each Symbol, method and constant in tables of its own. */
static bool is_bookkeeping(const struct verdict *verdict, const struct finding *table)
{
    double visible = 0, elsewhere = 0;
    VEC_EACH (part, &table->classes)
        visible += *part->class_name != '(' ? part->objects_per_minute : 0;
    VEC_EACH (site, &table->sites)
        if (!strcmp(site->class_name, "String") && grows_elsewhere(verdict, table, site))
            elsewhere += site->objects_per_minute;
    return elsewhere * 3 >= visible && has_growing_holder(verdict);
}

/* A stack may keep the last version of a collection that grows by being copied. */
static bool is_old_version(const struct verdict *verdict, const struct finding *echo)
{
    return verdict->evidence->paths.steps.items[echo->path].on_stack &&
           echo->objects <= MOST_COPIES && echo->sites.count &&
           grows_elsewhere(verdict, echo, echo->sites.items);
}

static bool is_echo(const struct verdict *verdict, const struct finding *echo)
{
    return echo->has_holder &&
           (is_table(echo) ? is_bookkeeping(verdict, echo) : is_old_version(verdict, echo));
}

static bool is_worth_showing(const struct verdict *verdict, const struct finding *finding,
                             size_t like_it)
{
    const struct profile *profile = verdict->profile;
    double allocated = finding->allocated_per_minute * profile->duration_seconds / 60;
    if (finding->status == FINDING_CHURN)
        return like_it < MOST_CHURN && allocated >= LEAST_CHURN_OBJECTS &&
               allocated >= (double)profile->totals.allocated * LEAST_CHURN_SHARE;
    return finding->status != FINDING_BOUNDED ||
           (like_it < MOST_BOUNDED && finding->born_bytes >= LEAST_BOUNDED_BYTES);
}

struct error *findings_finish(struct verdict *verdict)
{
    TRY(find_churn(verdict));
    VEC_SORT(&verdict->findings, compare_findings);
    VEC_EACH (finding, &verdict->findings)
        finding->is_echo = is_echo(verdict, finding);
    AUTO_FREE bool *listed = calloc(verdict->evidence->paths.steps.count + 1, sizeof(*listed));
    if (!listed)
        return error_no_memory();
    size_t kept = 0, counts[FINDING_CHURN + 1] = {0};
    VEC_EACH (finding, &verdict->findings) {
        bool is_churn = finding->status == FINDING_CHURN;
        bool has_path = finding->path != HEAP_NONE;
        /* Processes may differ on a holder, and then the worst counts. */
        if (finding->is_echo || (has_path && listed[finding->path]) ||
            !is_worth_showing(verdict, finding, counts[finding->status])) {
            finding_deinit(finding);
            continue;
        }
        if (has_path)
            listed[finding->path] = true;
        counts[finding->status]++;
        int (*order)(const void *, const void *) =
            finding->status <= FINDING_UNSETTLED ? compare_parts_by_growth : compare_parts_by_size;
        VEC_SORT(&finding->classes, order);
        VEC_SORT(&finding->sites, order);
        for (size_t i = 0; i < finding->sites.count && !finding->stack; i++)
            finding->stack =
                find_stack(finding_profile(verdict, finding), &finding->sites.items[i], is_churn);
        verdict->findings.items[kept++] = *finding;
    }
    verdict->findings.count = kept;
    return NULL;
}
