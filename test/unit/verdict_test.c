/* Verdicts on made-up evidence: one holder and the RSS, each a function of time. */
#include "unit.h"

#include "memattach/analysis/judge.h"

#include <math.h>

#define MIB (1024.0 * 1024)
#define SECONDS 20
#define TICKS_A_SECOND 20
#define ENTRY_BYTES 500

/* As `leaks` spreads its snapshots, in eighths of the run. */
static const double moments[TREND_MOST_READINGS] = {0, 0.88, 2.16, 2.95, 4.2, 4.82, 6.08, 6.9, 8};

struct story {
    double (*entries)(const struct story *story, double time);
    double (*rss_mib)(const struct story *story, double time);
    double period, phase; /* of whichever of them swings, and of the GC */
};

static double age(const struct story *story, double time)
{
    return fmod(time + story->phase * story->period, story->period);
}

static double level(const struct story *story, double time)
{
    (void)story;
    (void)time;
    return 100;
}

static double rising(const struct story *story, double time)
{
    (void)story;
    return 100 + 50 * time;
}

static double cleared(const struct story *story, double time)
{
    return 1 + 300 * age(story, time);
}

/* A leak and as much garbage. After each GC, both first fill the holes that the garbage left. */
static double staircase(const struct story *story, double time)
{
    double cycles = floor(time / story->period + story->phase);
    return 100 + 16 * cycles + 32 * MAX(age(story, time) / story->period - 0.5, 0);
}

static double leak_and_reclaim(const struct story *story, double time)
{
    return 200 + 2 * time - (time > story->phase * SECONDS ? 100 : 0);
}

static double warm_up(const struct story *story, double time)
{
    return 100 + 5 * MIN(time, story->phase * SECONDS / 2);
}

static double jobs(const struct story *story, double time)
{
    return 100 + (age(story, time) < story->period / 2 ? 50 : 0);
}

static void add_reading(struct series *series, uint32_t path, double time, uint64_t entries)
{
    struct reading *reading = &series->readings[series->count++];
    struct census *census = &reading->census;
    *reading = (struct reading){.time = time, .allocated = (uint64_t)(time * 1e5)};
    while (census->totals.count <= path)
        must(VEC_PUSH(&census->totals, (struct path_total){0}));
    census->bytes = entries * ENTRY_BYTES;
    census->totals.items[path] =
        (struct path_total){.ends = 1, .objects = 1, .bytes = census->bytes, .length = entries};
}

static enum outcome outcome_of(struct story story)
{
    AUTO(evidence_deinit) struct evidence evidence = {0};
    AUTO(verdict_deinit) struct verdict verdict = {0};
    uint32_t path = 0;
    must(paths_extend(&evidence.paths, (struct step){.label = "$cache", .name = "Hash"}, &path));
    must(VEC_PUSH(&evidence.series,
                  (struct series){.pid = 7, .last_seen = SECONDS, .allocated = 2000000}));
    struct series *series = evidence.series.items;
    for (size_t i = 0; i < COUNT_OF(moments); i++) {
        double time = moments[i] * SECONDS / 8;
        add_reading(series, path, time, (uint64_t)story.entries(&story, time));
    }
    for (int tick = 0; tick <= SECONDS * TICKS_A_SECOND; tick++) {
        double time = (double)tick / TICKS_A_SECOND;
        rss_log_add(&series->rss, time, (uint64_t)(story.rss_mib(&story, time) * MIB),
                    (uint64_t)(time / story.period + story.phase));
    }
    const struct profile profile = {0};
    must(verdict_init(&verdict, &evidence, &profile, false));
    return verdict.outcome;
}

/* Over 50 phases, and 50 periods from the story's own to `longest`. */
static int percent_with(enum outcome outcome, struct story story, double longest)
{
    double shortest = story.period;
    int count = 0;
    for (int period = 0; period < 50; period++) {
        for (int phase = 0; phase < 50; phase++) {
            story.period = shortest + (longest - shortest) * period / 49;
            story.phase = phase / 50.0;
            count += outcome_of(story) == outcome;
        }
    }
    return count == 2500 ? 100 : MIN((count + 24) / 25, 99);
}

static void a_leak_grows_and_a_full_cache_is_clean(void **state)
{
    assert_int_equal(outcome_of((struct story){rising, level, 1, 0}), OUTCOME_GROWING);
    assert_int_equal(outcome_of((struct story){level, level, 1, 0}), OUTCOME_CLEAN);
}

static void a_cache_that_is_cleared_now_and_then_is_no_leak(void **state)
{
    struct story story = {cleared, level, 0.3, 0};
    assert_int_equal(percent_with(OUTCOME_GROWING, story, SECONDS / 2.0), 0);
    assert_in_range(percent_with(OUTCOME_CLEAN, story, SECONDS / 2.0), 95, 100);
}

static void rss_that_climbs_by_stairs_is_never_clean(void **state)
{
    struct story story = {level, staircase, 0.5, 0};
    assert_int_equal(percent_with(OUTCOME_INCONCLUSIVE, story, SECONDS), 100);
}

static void pages_that_are_taken_away_hide_no_leak(void **state)
{
    struct story story = {level, leak_and_reclaim, 0.5, 0};
    assert_int_equal(percent_with(OUTCOME_INCONCLUSIVE, story, SECONDS), 100);
}

static void rss_that_levels_off_is_clean_once_the_gc_has_gone_round(void **state)
{
    assert_int_equal(percent_with(OUTCOME_CLEAN, (struct story){level, warm_up, 0.1, 0}, 3), 100);
    assert_int_equal(outcome_of((struct story){level, warm_up, 99, 0.3}), OUTCOME_INCONCLUSIVE);
}

static void memory_that_jobs_give_back_is_clean(void **state)
{
    assert_int_equal(percent_with(OUTCOME_CLEAN, (struct story){level, jobs, 0.3, 0}, 3), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_grows_and_a_full_cache_is_clean),
        cmocka_unit_test(a_cache_that_is_cleared_now_and_then_is_no_leak),
        cmocka_unit_test(rss_that_climbs_by_stairs_is_never_clean),
        cmocka_unit_test(pages_that_are_taken_away_hide_no_leak),
        cmocka_unit_test(rss_that_levels_off_is_clean_once_the_gc_has_gone_round),
        cmocka_unit_test(memory_that_jobs_give_back_is_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
