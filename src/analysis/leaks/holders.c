/* Findings among Ruby's objects: the holders that grow, and the kind of each. */
#include "holders.h"

#include <string.h>

#define MOST_PARTS 50
#define LEAST_BOUNDED_BYTES 8192
#define LEAST_THREADS 2
#define READINGS_BEYOND_CHANCE 7             /* that so many sizes fall in order is unlikely */
#define MOST_CACHE_BYTES (UINT64_C(2) << 30) /* where no cgroup sets a limit */

static void holder_judge_deinit(struct holder_judge *holders)
{
    for (size_t i = 0; holders->entries && i < holders->judge->growth.holders.count; i++)
        vec_deinit(&holders->entries[i]);
    free(holders->entries);
    free(holders->depths);
    free(holders->wrapped);
    free(holders->fresh);
    free(holders->running);
    free(holders->shapes);
}

static struct error *survey(struct holder_judge *holders)
{
    const struct judge *judge = holders->judge;
    const struct growth *growth = &judge->growth;
    size_t path_count = judge->evidence->paths.steps.count, count = judge->objects.clock.count;
    TRY(ALLOCATE(holders->depths, path_count));
    TRY(ALLOCATE(holders->wrapped, growth->holders.count));
    TRY(ALLOCATE(holders->running, growth->holders.count));
    TRY(ALLOCATE(holders->entries, growth->holders.count));
    struct depth *depths = holders->depths;
    VEC_EACH (holder, &growth->holders)
        depths[holder->path].holder = (uint32_t)(holder - growth->holders.items) + 1;
    for (size_t path = 1; path < path_count; path++) {
        struct depth above = depths[holders->steps[path].parent];
        if (!depths[path].holder)
            depths[path] = (struct depth){above.holder, above.steps + 1};
    }
    for (size_t i = 0; i < count; i++)
        for (size_t path = 0; path < objects_at(judge, i)->wrapped_bytes.count; path++)
            if (depths[path].holder)
                holders->wrapped[depths[path].holder - 1].at[i] +=
                    (double)objects_at(judge, i)->wrapped_bytes.items[path];
    for (size_t i = 0; i < count; i++)
        VEC_EACH (wait, &objects_at(judge, i)->census.facts.waits)
            if (depths[wait->fact.path].holder)
                holders->running[depths[wait->fact.path].holder - 1].at[i] +=
                    (double)wait->fact.count;
    VEC_EACH (row, &objects_at(judge, count - 1)->census.rows) {
        struct depth depth = depths[row->path];
        bool is_the_holder = !depth.steps && (row->class_name == holders->steps[row->path].name ||
                                              !strcmp(row->class_name, "(hidden Array)") ||
                                              !strcmp(row->class_name, "(hidden Hash)"));
        if (row->file && depth.holder && !is_the_holder)
            TRY(VEC_PUSH(&holders->entries[depth.holder - 1], row));
    }
    return NULL;
}

static struct error *survey_fresh(struct holder_judge *holders)
{
    const struct judge *judge = holders->judge;
    const struct sums_by_path *fresh =
        &objects_at(judge, judge->objects.clock.count - 1)->fresh_objects;
    TRY(ALLOCATE(holders->fresh, judge->growth.holders.count));
    for (size_t path = 0; path < fresh->count; path++)
        if (holders->depths[path].holder)
            holders->fresh[holders->depths[path].holder - 1] += fresh->items[path];
    return NULL;
}

static struct error *add_parts(struct finding_parts *parts, const struct growth_parts *more,
                               const struct trend_clock *clock, enum finding_status status)
{
    size_t start = trend_start(clock), last = clock->count - 1;
    VEC_EACH (part, more) {
        bool matters = part->bytes[last] > (status == FINDING_BOUNDED ? 0 : part->bytes[start]);
        if (matters && parts->count < MOST_PARTS)
            TRY(VEC_PUSH(
                parts, (struct finding_part){part->class_name, part->file, part->line,
                                             finding_size_of(clock, part->objects, part->bytes)}));
    }
    return NULL;
}

/* The holder's Threads or Fibers whose stack has become most common. */
static const struct wait_fact *fastest_wait(const struct holder_judge *holders, size_t index)
{
    const struct judge *judge = holders->judge;
    const struct wait_fact *best = NULL;
    int64_t most = 0;
    VEC_EACH (wait, &objects_at(judge, judge->objects.clock.count - 1)->census.facts.waits) {
        int64_t gain = (int64_t)wait->fact.count;
        if (holders->depths[wait->fact.path].holder != index + 1)
            continue;
        VEC_EACH (before, &objects_at(judge, 0)->census.facts.waits)
            if (before->frames == wait->frames && before->fact.path == wait->fact.path)
                gain -= (int64_t)before->fact.count;
        best = gain > most ? wait : best;
        most = MAX(most, gain);
    }
    return best;
}

/* Whether it is one of the VM's tables, or an object that grows only by those of its class. C code
 * can also pin any object in the VM. */
static bool is_vm_table(const struct step *step, const struct growth_holder *holder,
                        const struct census_row *entries)
{
    if (!strcmp(step->name, "(Symbol table)"))
        return true;
    if (!entries)
        return !strcmp(step->name, "(VM)") ||
               (holder->classes.count && is_vm_class(holder->classes.items->class_name));
    return !strcmp(step->name, "(VM)") &&
           (is_vm_class(entries->class_name) || !strcmp(entries->class_name, "String"));
}

/* A module's own members are its constants and methods, even if it has no name. */
static bool is_module(const struct step *step, const struct census_row *entries)
{
    bool is_anonymous = !strcmp(step->name, "Class") || !strcmp(step->name, "Module");
    return step->kind == STEP_MODULE ||
           (is_anonymous && (!entries || is_vm_class(entries->class_name)));
}

static enum finding_kind kind_of(const struct step *step, bool is_of_vm, bool has_running)
{
    if (has_running || (step->kind == STEP_ROOT && !strcmp(step->name, "(threads)")))
        return KIND_THREADS;
    return is_of_vm ? KIND_VM : KIND_RETAINED;
}

/* A limit is no bound if the process would run out of memory on the way to it. */
static bool has_real_limit(const struct judge *judge, const struct growth_holder *holder)
{
    const struct limit_fact *limit = holder->facts.limit;
    const struct path_total *now = &holder->totals[judge->objects.clock.count - 1];
    if (!limit)
        return false;
    double entry_bytes = (double)now->bytes / (double)MAX(now->length, 1);
    double when_full = (double)limit->value * (limit->in_bytes ? 1 : entry_bytes);
    uint64_t headroom = judge->series->headroom ? judge->series->headroom : MOST_CACHE_BYTES;
    return when_full < (double)(now->bytes + headroom);
}

static struct error *name_holder(struct judge *judge, struct finding *finding, uint32_t path)
{
    const struct step *step = &judge->evidence->paths.steps.items[path];
    finding->path = path;
    finding->is_text = step->is_text;
    finding->holder_class = step->name;
    if (judge->series->by_profile)
        return NULL;
    AUTO_FREE char *holder = paths_describe(&judge->evidence->paths, path, NULL);
    return holder ? intern_string(&judge->verdict->strings, holder, &finding->holder)
                  : error_no_memory();
}

static struct error *add_holder(struct holder_judge *holders, size_t index, enum trend trend)
{
    struct judge *judge = holders->judge;
    const struct trend_clock *clock = &judge->objects.clock;
    const struct growth_holder *holder = &judge->growth.holders.items[index];
    const struct step *step = &holders->steps[holder->path];
    struct appender appender = main_appender(judge, holder->path);
    const struct census_row *entries = chain_entries(holders, index);
    if (!entries)
        entries = main_entries(holders, &holders->entries[index], &appender.cause);
    bool running = trend != TREND_BOUNDED &&
                   trend_of(clock, holders->running[index].at, LEAST_THREADS) != TREND_BOUNDED;
    bool is_filling = trend != TREND_BOUNDED && !running && has_real_limit(judge, holder);
    struct growth_part whole = growth_whole(holder);
    struct sizes bytes = holders->wrapped[index], lengths = {0};
    for (size_t i = 0; i < clock->count; i++) {
        bytes.at[i] += (double)holder->totals[i].bytes;
        lengths.at[i] = (double)holder->totals[i].length;
    }

    struct finding *finding = NULL;
    bool is_table = is_vm_table(step, holder, entries);
    enum finding_kind kind = kind_of(step, is_table || is_module(step, entries), running);
    TRY(finding_add(judge, kind, is_filling ? TREND_BOUNDED : trend, &finding));
    finding->is_filling = is_filling;
    finding->wait = running ? fastest_wait(holders, index) : NULL;
    TRY(name_holder(judge, finding, holder->path));
    finding->is_in_ruby = is_table;
    finding->size = finding_size_of(clock, whole.objects, whole.bytes);
    finding->length = holder->totals[clock->count - 1].length;
    finding->length_per_minute = trend_per_minute(clock, lengths.at);
    VEC_EACH (site, &holder->sites)
        finding->new_bytes += site->bytes[clock->count - 1];
    TRY(add_parts(&finding->classes, &holder->classes, clock, finding->status));
    TRY(add_parts(&finding->sites, &holder->sites, clock, finding->status));
    TRY(finding_set_sizes(judge, finding, clock, bytes.at));
    if (finding_is_suspect(finding) && !running)
        TRY(describe_shape(holders, index, finding));
    TRY(describe_holder(judge, finding, holder));
    if (trend_gain(clock, holders->wrapped[index].at) * 2 > finding_gain(finding, clock) &&
        finding_is_suspect(finding))
        TRY(finding_add_detail(judge->verdict, finding,
                               "Most of it is memory from malloc that these objects own."));
    finding->is_copied = finding_is_suspect(finding) && is_copied(holders, index);
    /* The address that the append probe watched may be another object's by now. */
    if (finding->is_copied)
        TRY(find_cause(judge, finding, entries ? entries : own_row(holders, index),
                       (struct appender){0}));
    else
        TRY(find_cause(judge, finding, entries, appender));
    if (!finding->cause.file && !finding->stack.count && finding_is_suspect(finding))
        TRY(blame_own_block(judge, finding));
    return step->on_stack && !running ? excuse_if_in_flight(judge, finding) : NULL;
}

/* A holder that keeps little from one reading to the next, such as a cache for one request, has a
 * new size each time. A few of those can rise by chance. */
static bool may_rise_by_chance(const struct holder_judge *holders, size_t index)
{
    size_t count = holders->judge->objects.clock.count;
    const struct path_total *now = &holders->judge->growth.holders.items[index].totals[count - 1];
    uint64_t kept = EXCESS(now->objects, holders->fresh[index]);
    return count < READINGS_BEYOND_CHANCE && kept * 4 < now[-1].objects;
}

/* A few small objects can keep stacks, or much memory of a C library. */
static enum trend trend_of_holder(const struct holder_judge *holders, size_t index)
{
    const struct trend_clock *clock = &holders->judge->objects.clock;
    const struct growth_holder *holder = &holders->judge->growth.holders.items[index];
    struct sizes objects = {0};
    for (size_t i = 0; i < clock->count; i++)
        objects.at[i] = (double)holder->totals[i].objects;
    enum trend by_wrapped = trend_of(clock, holders->wrapped[index].at, LEAST_BLOCK_BYTES);
    enum trend by_running = trend_of(clock, holders->running[index].at, LEAST_THREADS);
    by_wrapped = MIN(by_wrapped, trend_of(clock, objects.at, 1));
    enum trend trend = MAX(holder->trend, MAX(by_running, by_wrapped));
    return may_rise_by_chance(holders, index) ? MIN(trend, TREND_UNSETTLED) : trend;
}

/* A full cache is worth a line. In an idle process, a constant size proves nothing. */
static bool may_be_cache(const struct holder_judge *holders, const struct growth_holder *holder)
{
    const struct judge *judge = holders->judge;
    const struct step *step = &holders->steps[holder->path];
    uint64_t new_bytes = 0;
    VEC_EACH (site, &holder->sites)
        new_bytes += site->bytes[judge->objects.clock.count - 1];
    return new_bytes >= LEAST_BOUNDED_BYTES && !judge->process->idle && !step->on_stack &&
           (step->kind == STEP_OBJECT || judge->series->by_profile);
}

/* A second collection of the same objects grows only by its own length. */
static bool only_shares(const struct holder_judge *holders, size_t index)
{
    const struct growth *growth = &holders->judge->growth;
    if (holders->entries[index].count)
        return false;
    VEC_EACH (other, &growth->holders)
        for (size_t i = 0; other->trend == TREND_GROWING && i < other->sharers.count; i++)
            if (other->sharers.items[i].path == growth->holders.items[index].path)
                return true;
    return false;
}

/* Growth that is too slow to see in each of many holders, or that moves from one to another, may
 * still show in their sum. */
static struct error *add_spread(struct judge *judge)
{
    const struct trend_clock *clock = &judge->objects.clock;
    const double *sum = judge->growth.slight_bytes;
    VEC_EACH (finding, &judge->findings)
        if (finding->status == FINDING_GROWING)
            return NULL;
    if (trend_of(clock, sum, LEAST_SPREAD_BYTES) != TREND_GROWING)
        sum = judge->growth.shifting_bytes;
    if (trend_of(clock, sum, LEAST_SPREAD_BYTES) != TREND_GROWING)
        return NULL;
    struct finding *finding = NULL;
    TRY(finding_add(judge, KIND_RETAINED, TREND_UNSETTLED, &finding));
    finding->is_spread = true;
    finding->subject = "a little in each of many places";
    TRY(add_parts(&finding->classes, &judge->growth.classes, clock, finding->status));
    return finding_set_sizes(judge, finding, clock, sum);
}

struct error *judge_holders(struct judge *judge)
{
    AUTO(holder_judge_deinit)
    struct holder_judge holders = {.judge = judge, .steps = judge->evidence->paths.steps.items};
    TRY(survey(&holders));
    TRY(survey_fresh(&holders));
    TRY(survey_shapes(&holders));
    for (size_t i = 0; i < judge->growth.holders.count; i++) {
        enum trend trend = trend_of_holder(&holders, i);
        for (size_t at = 0; trend == TREND_BOUNDED && at < judge->objects.clock.count; at++)
            judge->replaced.at[at] += holders.wrapped[i].at[at];
        if (trend == TREND_BOUNDED ? may_be_cache(&holders, &judge->growth.holders.items[i])
                                   : !only_shares(&holders, i))
            TRY(add_holder(&holders, i, trend));
    }
    return add_spread(judge);
}
