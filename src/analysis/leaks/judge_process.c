/* Judges one process by its objects, and then by what else makes up its RSS. */
#include "judge.h"

/* Less than this is idle: a server with no requests still allocates a little, for its timers. */
#define BUSY_OBJECTS 500
#define BUSY_OBJECTS_A_SECOND 25
#define IDLE_SHARE 0.05 /* of the mean rate of allocation */

static bool is_idle(const struct series *series)
{
    double busy = MAX(BUSY_OBJECTS, (series->last_seen - series->attached) * BUSY_OBJECTS_A_SECOND);
    /* Over hours, a few requests a minute are evidence enough. */
    return (double)series->allocated < MIN(busy, 1e6);
}

/* A leak stops while the process is idle, which must not look like a bound. So a reading counts
 * only if work was done since the one before. */
static size_t choose_readings(const struct series *series, bool every,
                              const struct reading **chosen)
{
    const struct reading *first = series->readings, *last = first + series->count - 1;
    double rate = (double)(last->allocated - first->allocated) / (last->time - first->time);
    size_t count = 0;
    chosen[count++] = first;
    for (const struct reading *at = first + 1; at <= last; at++)
        if (every || (double)(at->allocated - at[-1].allocated) >
                         (at->time - at[-1].time) * rate * IDLE_SHARE)
            chosen[count++] = at;
    return count;
}

/* Growth that is too slow to see in each of many holders, or that moves from one to another, may
 * still show in their sum. */
static struct error *add_spread(struct judge *judge, const struct growth *growth,
                                const struct trend_clock *clock, enum trend *worst)
{
    const double *sum = growth->slight_bytes;
    if (trend_of(clock, sum, LEAST_SPREAD_BYTES) != TREND_GROWING)
        sum = growth->shifting_bytes;
    if (*worst == TREND_GROWING || trend_of(clock, sum, LEAST_SPREAD_BYTES) != TREND_GROWING)
        return NULL;
    struct growth_holder spread = {.trend = TREND_UNSETTLED, .classes = growth->classes};
    for (size_t i = 0; i < clock->count; i++)
        spread.totals[i].bytes = (uint64_t)sum[i];
    *worst = TREND_UNSETTLED;
    return findings_add_holder(judge, clock, &spread);
}

/* The most by which the heap grew from the reading `from` on. */
static uint64_t heap_gain(const struct reading **readings, size_t from, size_t count)
{
    uint64_t most = 0;
    for (size_t i = from; i < count; i++)
        most = MAX(most, readings[i]->census.bytes);
    return most - readings[from]->census.bytes;
}

static struct error *judge_rss(struct judge *judge, const struct reading **readings,
                               const struct trend_clock *clock, double explained_per_minute)
{
    size_t start = trend_start(clock), count = clock->count;
    judge->process->rss_bytes_per_minute =
        per_minute(clock, readings[start]->anon_bytes, readings[count - 1]->anon_bytes);
    judge->verdict->rss_per_minute += judge->process->rss_bytes_per_minute;
    judge->verdict->explained_per_minute += explained_per_minute;
    uint64_t block_gain = 0;
    TRY(judge_blocks(judge, &block_gain));
    uint64_t unexplained =
        rss_unexplained(&judge->series->rss, heap_gain(readings, 0, count) + block_gain,
                        heap_gain(readings, start, count) + block_gain);
    if (!unexplained)
        return NULL;
    judge->process->outcome = MAX(judge->process->outcome, OUTCOME_INCONCLUSIVE);
    return note_rss(judge, unexplained);
}

static struct error *judge_readings(struct judge *judge, const struct reading **readings,
                                    size_t count, bool by_work)
{
    struct growth_input input = {.paths = &judge->evidence->paths, .clock.count = count};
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
        /* In an idle process, a constant size proves nothing. */
        if (by_work || holder->trend != TREND_BOUNDED)
            TRY(findings_add_holder(judge, &input.clock, holder));
    }
    TRY(add_spread(judge, &growth, &input.clock, &worst));
    judge->process->outcome = worst == TREND_GROWING     ? OUTCOME_GROWING
                              : worst == TREND_UNSETTLED ? OUTCOME_INCONCLUSIVE
                                                         : OUTCOME_CLEAN;
    return judge_rss(judge, readings, &input.clock, explained);
}

struct error *judge_process(struct judge *judge, bool *lacks_evidence)
{
    const struct series *series = judge->series;
    const struct reading *readings[TREND_MOST_READINGS];
    judge->process->outcome = OUTCOME_INCONCLUSIVE;
    *lacks_evidence =
        series->count < TREND_LEAST_READINGS ||
        series->readings[series->count - 1].time - series->readings->time < LEAST_SECONDS;
    judge->process->idle = is_idle(series) && series->last_seen - series->attached >= LEAST_SECONDS;
    if (*lacks_evidence) {
        TRY(judge_blocks(judge, &(uint64_t){0}));
        *lacks_evidence = judge->process->outcome != OUTCOME_GROWING;
        return NULL;
    }
    size_t count = choose_readings(series, judge->process->idle, readings);
    if (count < TREND_LEAST_READINGS) {
        judge->process->idle = true;
        count = choose_readings(series, true, readings);
    }
    /* An Array of integers can grow with no allocation at all. */
    TRY(judge_readings(judge, readings, count, !judge->process->idle));
    if (judge->process->outcome == OUTCOME_CLEAN && !judge->process->idle &&
        count < TREND_ENOUGH_READINGS)
        TRY(note_few_readings(judge, count));
    *lacks_evidence = judge->process->idle && judge->process->outcome == OUTCOME_CLEAN;
    if (*lacks_evidence)
        judge->process->outcome = OUTCOME_INCONCLUSIVE;
    return NULL;
}
