#include "findings.h"
#include "memattach/base/scope.h"

#include <stdarg.h>
#include <string.h>

/* A server with no requests still allocates a little, for its timers. */
#define BUSY_OBJECTS 500
#define BUSY_OBJECTS_A_SECOND 25
#define IDLE_SHARE 0.05 /* of the mean rate of allocation */
#define LEAST_SPREAD_BYTES (64 << 10)
#define LEAST_RSS_BYTES (4 << 20)
#define LEAST_SECONDS 1.0

struct judge {
    struct verdict *verdict;
    struct intern_table known;
    bool subprocesses;
};

PRINTF_LIKE(2, 3) static struct error *add_note(struct verdict *verdict, const char *format, ...)
{
    char *note;
    va_list arguments;
    TRY(VEC_RESERVE(&verdict->notes, verdict->notes.count + 1));
    va_start(arguments, format);
    int size = vasprintf(&note, format, arguments);
    va_end(arguments);
    return size < 0 ? error_no_memory() : VEC_PUSH(&verdict->notes, note);
}

static bool is_idle(const struct trail *trail)
{
    double busy = MAX(BUSY_OBJECTS, (trail->last_seen - trail->attached) * BUSY_OBJECTS_A_SECOND);
    /* Over hours, a few requests a minute are evidence enough. */
    return (double)trail->allocated < MIN(busy, 1e6);
}

/* A leak rests while the load does, which must not pass for a bound. So a reading counts only if
 * work was done since the one before. */
static size_t choose_readings(const struct trail *trail, bool every, const struct reading **chosen)
{
    const struct reading *first = trail->readings, *last = first + trail->count - 1;
    double rate = (double)(last->allocated - first->allocated) / (last->time - first->time);
    size_t count = 0;
    chosen[count++] = first;
    for (const struct reading *at = first + 1; at <= last; at++)
        if (every || (double)(at->allocated - at[-1].allocated) >
                         (at->time - at[-1].time) * rate * IDLE_SHARE)
            chosen[count++] = at;
    return count;
}

/* Growth that is too slow in each of many holders may still be plain in their sum. */
static struct error *add_spread(struct judge *judge, const struct trail *trail,
                                const struct growth *growth, const struct trend_clock *clock,
                                enum trend *worst)
{
    if (*worst == TREND_GROWING ||
        trend_of(clock, growth->slight_bytes, LEAST_SPREAD_BYTES) != TREND_GROWING)
        return NULL;
    struct growth_holder spread = {.trend = TREND_UNSETTLED, .classes = growth->classes};
    for (size_t i = 0; i < clock->count; i++)
        spread.totals[i].bytes = (uint64_t)growth->slight_bytes[i];
    *worst = TREND_UNSETTLED;
    return findings_add_holder(judge->verdict, &judge->known, trail, clock, &spread);
}

static struct error *weigh_rss(struct judge *judge, struct verdict_process *process,
                               const struct reading **readings, const struct trend_clock *clock,
                               double explained_per_minute)
{
    double rest[TREND_MOST_READINGS];
    size_t start = trend_start(clock), last = clock->count - 1;
    process->rss_per_minute =
        per_minute(clock, readings[start]->anon_bytes, readings[last]->anon_bytes);
    judge->verdict->rss_per_minute += process->rss_per_minute;
    judge->verdict->explained_per_minute += explained_per_minute;
    /* Spare capacity, free slots and malloc's overhead go with any growth of the heap. */
    for (size_t i = 0; i <= last; i++)
        rest[i] = (double)readings[i]->anon_bytes - 3 * (double)readings[i]->census.bytes;
    if (trend_of(clock, rest, LEAST_RSS_BYTES / 4.0) == TREND_BOUNDED ||
        rest[last] - rest[start] < LEAST_RSS_BYTES)
        return NULL;
    process->outcome = MAX(process->outcome, OUTCOME_INCONCLUSIVE);
    return add_note(
        judge->verdict,
        "The RSS of process %d keeps growing by more than %s explain. %sSuspect a leak in "
        "a C extension, or malloc's fragmentation: MALLOC_ARENA_MAX=2 or jemalloc mends only the "
        "latter.",
        process->trail->pid, process->trail->by_profile ? "new objects" : "its Ruby objects",
        process->trail->by_profile
            ? "An old String, Array or Hash that grows shows only in snapshots. "
            : "");
}

static struct error *judge_readings(struct judge *judge, struct verdict_process *process,
                                    const struct reading **readings, size_t count, bool by_work)
{
    struct growth_input input = {.paths = &judge->verdict->evidence->paths, .clock.count = count};
    for (size_t i = 0; i < count; i++) {
        input.censuses[i] = &readings[i]->census;
        input.clock.seconds[i] = readings[i]->time;
        input.clock.work[i] = by_work ? (double)readings[i]->allocated : 0;
    }
    AUTO(growth_deinit) struct growth growth = {0};
    TRY(growth_init(&growth, &input));
    enum trend worst = TREND_BOUNDED;
    double explained = 0;
    VEC_EACH (holder, &growth.holders) {
        worst = MAX(worst, holder->trend);
        if (holder->trend == TREND_GROWING)
            explained += per_minute(&input.clock, holder->totals[trend_start(&input.clock)].bytes,
                                    holder->totals[count - 1].bytes);
        /* Without work, to stay the same proves nothing. */
        if (by_work || holder->trend != TREND_BOUNDED)
            TRY(findings_add_holder(judge->verdict, &judge->known, process->trail, &input.clock,
                                    holder));
    }
    TRY(add_spread(judge, process->trail, &growth, &input.clock, &worst));
    process->outcome = worst == TREND_GROWING     ? OUTCOME_GROWING
                       : worst == TREND_UNSETTLED ? OUTCOME_INCONCLUSIVE
                                                  : OUTCOME_CLEAN;
    return weigh_rss(judge, process, readings, &input.clock, explained);
}

static unsigned longer_duration(const struct trail *trail)
{
    return (unsigned)MAX(20, ROUND_UP((uint64_t)(trail->last_seen - trail->attached) * 4, 10));
}

static struct error *explain_lack(struct verdict *verdict, const struct verdict_process *process)
{
    const struct trail *trail = process->trail;
    if (process->idle)
        return add_note(verdict,
                        "Process %d was idle for all or most of the time (%lu objects allocated), "
                        "and a leak shows only while its code runs. Run this again under load.",
                        trail->pid, trail->allocated);
    if (trail->by_profile)
        return add_note(verdict,
                        "Without snapshots, only major GCs tell a leak from old garbage. %d are "
                        "needed, and process %d had %zu that could be used. %s `memattach leaks "
                        "-p %d --no-snapshot -d %u`.",
                        TREND_LEAST_READINGS, trail->pid, trail->count,
                        verdict->evidence->no_snapshot ? "Leave out --no-snapshot, or run" : "Run",
                        trail->pid, MAX(600, longer_duration(trail)));
    return add_note(verdict,
                    "There was time for %zu snapshot%s of process %d, and a verdict needs %d, over "
                    "a second at least. Run `memattach leaks -p %d -d %u`.",
                    trail->count, trail->count == 1 ? "" : "s", trail->pid, TREND_LEAST_READINGS,
                    trail->pid, longer_duration(trail));
}

/* `lacks` tells that there is too little to go by. */
static struct error *judge_process(struct judge *judge, struct verdict_process *process,
                                   bool *lacks)
{
    const struct trail *trail = process->trail;
    const struct reading *readings[TREND_MOST_READINGS];
    process->outcome = OUTCOME_INCONCLUSIVE;
    *lacks = trail->count < TREND_LEAST_READINGS ||
             trail->readings[trail->count - 1].time - trail->readings->time < LEAST_SECONDS;
    process->idle = is_idle(trail) && trail->last_seen - trail->attached >= LEAST_SECONDS;
    if (*lacks)
        return NULL;
    size_t count = choose_readings(trail, process->idle, readings);
    if (count < TREND_LEAST_READINGS) {
        process->idle = true;
        count = choose_readings(trail, true, readings);
    }
    /* An Array of integers can grow with no allocation at all. */
    TRY(judge_readings(judge, process, readings, count, !process->idle));
    if (process->outcome == OUTCOME_CLEAN && !process->idle && count < TREND_ENOUGH_READINGS)
        TRY(add_note(
            judge->verdict,
            "Only %zu readings of process %d could be used, so a slow leak would not show. "
            "For more, run this with `--duration %u`.",
            count, trail->pid, longer_duration(trail)));
    *lacks = process->idle && process->outcome == OUTCOME_CLEAN;
    if (*lacks)
        process->outcome = OUTCOME_INCONCLUSIVE;
    return NULL;
}

static bool is_parent(const struct evidence *evidence, const struct trail *parent)
{
    VEC_EACH (trail, &evidence->trails)
        if (trail->parent == parent->pid)
            return true;
    return false;
}

static struct error *judge_processes(struct judge *judge)
{
    struct verdict *verdict = judge->verdict;
    const struct evidence *evidence = verdict->evidence;
    bool any_judged = false;
    VEC_EACH (trail, &evidence->trails) {
        struct verdict_process process = {.trail = trail};
        bool lacks = false;
        TRY(judge_process(judge, &process, &lacks));
        TRY(VEC_PUSH(&verdict->processes, process));
        bool is_master = lacks && process.idle && is_parent(evidence, trail);
        bool is_young = trail->attached > evidence->started;
        any_judged |= !lacks;
        if (lacks && !is_master)
            TRY(explain_lack(verdict, &process));
        if (!lacks || !(is_master || (judge->subprocesses && (process.idle || is_young))))
            verdict->outcome = MAX(verdict->outcome, process.outcome);
    }
    if (!any_judged)
        verdict->outcome = OUTCOME_INCONCLUSIVE;
    if (evidence->passing)
        TRY(add_note(verdict, "%zu processes ended too soon to be judged.", evidence->passing));
    return NULL;
}

static struct error *add_caveats(struct verdict *verdict)
{
    bool by_profile = false;
    VEC_EACH (trail, &verdict->evidence->trails)
        by_profile |= trail->by_profile && trail->count >= TREND_LEAST_READINGS;
    if (verdict->profile->ending == PROFILE_EXITED || verdict->profile->ending == PROFILE_EXECED)
        TRY(add_note(verdict,
                     "Process %d ended meanwhile, so this is from the readings until then.",
                     verdict->profile->pid));
    VEC_EACH (finding, &verdict->findings)
        if (finding->status == FINDING_UNSETTLED)
            return add_note(verdict,
                            "It is too early to tell whether what is unsettled will stop growing. "
                            "Run this again with `--duration %u`.",
                            longer_duration(verdict->evidence->trails.items));
    if (!by_profile)
        return NULL;
    return add_note(verdict, "Without snapshots, holders are unknown, an old String, Array or Hash "
                             "that grows is not seen, and a full cache seems to grow until all "
                             "its entries have been replaced once.");
}

/* Counts from a profile with holes in it cannot clear a process, nor can one that missed workers.
 */
static void heed_warnings(struct verdict *verdict)
{
    bool by_profile = false;
    VEC_EACH (trail, &verdict->evidence->trails)
        by_profile |= trail->by_profile;
    VEC_EACH (warning, &verdict->profile->warnings) {
        bool misses_processes =
            !strcmp(warning->code, "workers") || !strcmp(warning->code, "missing_processes");
        bool misses_events =
            !strcmp(warning->code, "dropped") || !strcmp(warning->code, "incomplete") ||
            !strcmp(warning->code, "missed_frees") || !strcmp(warning->code, "cut_short");
        if (misses_processes)
            verdict->outcome = MAX(verdict->outcome, OUTCOME_INCONCLUSIVE);
        if (misses_events && by_profile)
            verdict->outcome = OUTCOME_INCONCLUSIVE;
    }
}

struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                           const struct profile *profile, bool subprocesses)
{
    struct judge judge = {.verdict = verdict, .subprocesses = subprocesses};
    verdict->evidence = evidence;
    verdict->profile = profile;
    struct error *error = judge_processes(&judge);
    intern_deinit(&judge.known);
    TRY(error);
    TRY(findings_finish(verdict));
    heed_warnings(verdict);
    return add_caveats(verdict);
}

void verdict_deinit(struct verdict *verdict)
{
    VEC_EACH (finding, &verdict->findings)
        finding_deinit(finding);
    VEC_EACH (note, &verdict->notes)
        free(*note);
    vec_deinit(&verdict->findings);
    vec_deinit(&verdict->processes);
    vec_deinit(&verdict->notes);
}
