/* The judge's rules, on constructed evidence: a holder's size and the RSS as functions of time. */
#include "profiles.h"

#include "memattach/analysis/judge.h"
#include "memattach/model/native.h"

#include <math.h>

#define MIB (1024.0 * 1024)
#define SECONDS 20
#define TICKS_A_SECOND 20
#define ENTRY_BYTES 500
#define BUSY 1e5 /* objects a second */
#define PID 7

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

static double fills_halfway(const struct story *story, double time)
{
    return rising(story, MIN(time, SECONDS / 2.0));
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
    *reading = (struct reading){.time = time, .allocated = (uint64_t)(time * BUSY)};
    while (census->totals.count <= path)
        must(VEC_PUSH(&census->totals, (struct path_total){0}));
    census->bytes = entries * ENTRY_BYTES;
    census->totals.items[path] =
        (struct path_total){.ends = 1, .objects = 1, .bytes = census->bytes, .length = entries};
}

static const struct story leaking = {rising, level, 1, 0}, steady = {level, level, 1, 0};

/* The judge's input and output. */
struct trial {
    struct evidence evidence;
    struct profile *profile;
    bool subprocesses;
    struct verdict verdict;
};

static struct trial new_trial(void)
{
    return (struct trial){.profile = new_profile(PID, 0, SECONDS)};
}

static void trial_deinit(struct trial *trial)
{
    verdict_deinit(&trial->verdict);
    profile_release(&trial->profile);
    evidence_deinit(&trial->evidence);
}

/* Adds a busy process with the first `readings` of a run. The result lasts until the next call. */
static struct series *add_process(struct trial *trial, struct story story, size_t readings)
{
    struct evidence *evidence = &trial->evidence;
    uint32_t path = 0;
    must(paths_extend(&evidence->paths, (struct step){.label = "$cache", .name = "Hash"}, &path));
    must(VEC_PUSH(&evidence->series, (struct series){.pid = PID + (int)evidence->series.count,
                                                     .last_seen = SECONDS,
                                                     .allocated = (uint64_t)(SECONDS * BUSY)}));
    struct series *series = &evidence->series.items[evidence->series.count - 1];
    for (size_t i = 0; i < readings; i++) {
        double time = moments[i] * SECONDS / 8;
        add_reading(series, path, time, (uint64_t)story.entries(&story, time));
    }
    for (int tick = 0; tick <= SECONDS * TICKS_A_SECOND; tick++) {
        double time = (double)tick / TICKS_A_SECOND;
        rss_log_add(&series->rss, time, (uint64_t)(story.rss_mib(&story, time) * MIB),
                    (uint64_t)(time / story.period + story.phase));
    }
    return series;
}

static void make_idle(struct series *series)
{
    series->allocated = 0;
    for (size_t i = 0; i < series->count; i++)
        series->readings[i].allocated = 0;
}

static enum outcome judge(struct trial *trial)
{
    struct verdict verdict = {0};
    must(verdict_init(&verdict, &trial->evidence, trial->profile, trial->subprocesses));
    verdict_deinit(&trial->verdict);
    trial->verdict = verdict;
    return verdict.outcome;
}

static bool has_note(const struct trial *trial, const char *words)
{
    VEC_EACH (note, &trial->verdict.notes)
        if (strstr(*note, words))
            return true;
    return false;
}

static enum outcome outcome_of(struct story story)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_process(&trial, story, TREND_MOST_READINGS);
    return judge(&trial);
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
    assert_int_equal(outcome_of(leaking), OUTCOME_GROWING);
    assert_int_equal(outcome_of(steady), OUTCOME_CLEAN);
    assert_int_equal(outcome_of((struct story){fills_halfway, level, 1, 0}), OUTCOME_CLEAN);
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

static void an_idle_process_is_never_clean(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    make_idle(add_process(&trial, steady, TREND_MOST_READINGS));
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
    assert_true(has_note(&trial, "under load"));
}

static void a_pause_in_the_load_is_no_bound(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    struct story story = {fills_halfway, level, 1, 0};
    struct series *series = add_process(&trial, story, TREND_MOST_READINGS);
    for (size_t i = 0; i < series->count; i++)
        series->readings[i].allocated =
            (uint64_t)(MIN(series->readings[i].time, SECONDS / 2.0) * BUSY);
    assert_int_equal(judge(&trial), OUTCOME_GROWING);
}

static void too_short_a_run_says_what_to_run(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_process(&trial, leaking, TREND_LEAST_READINGS - 1)->last_seen = 3;
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
    assert_true(has_note(&trial, "memattach leaks -p 7 -d 20"));
}

static void without_snapshots_three_major_gcs_are_needed(void **state)
{
    for (size_t gcs = 0; gcs <= 3; gcs++) {
        AUTO(trial_deinit) struct trial trial = new_trial();
        add_process(&trial, leaking, gcs)->by_profile = true;
        assert_int_equal(judge(&trial), gcs < 3 ? OUTCOME_INCONCLUSIVE : OUTCOME_GROWING);
        assert_int_equal(has_note(&trial, "--no-snapshot --gc"), gcs < 3);
    }
}

static void an_idle_worker_is_excused_only_with_subprocesses(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_process(&trial, steady, TREND_MOST_READINGS);
    make_idle(add_process(&trial, steady, TREND_MOST_READINGS));
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
    trial.subprocesses = true;
    assert_int_equal(judge(&trial), OUTCOME_CLEAN);
}

static void an_idle_master_is_excused(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    make_idle(add_process(&trial, steady, TREND_MOST_READINGS));
    add_process(&trial, steady, TREND_MOST_READINGS)->parent = PID;
    assert_int_equal(judge(&trial), OUTCOME_CLEAN);
    assert_false(has_note(&trial, "under load"));
}

static void a_leak_in_one_process_is_enough(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_process(&trial, steady, TREND_MOST_READINGS);
    add_process(&trial, leaking, TREND_MOST_READINGS);
    assert_int_equal(judge(&trial), OUTCOME_GROWING);
    const struct finding *finding = trial.verdict.findings.items;
    assert_int_equal(finding->status, FINDING_GROWING);
    assert_int_equal(finding->histories.count, 1);
    assert_int_equal(finding->histories.items[0].pid, PID + 1);
    assert_in_range((int)finding->length_per_minute, 50 * 60 - 10, 50 * 60 + 10);
}

static void a_profile_with_gaps_clears_nothing(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    struct series *series = add_process(&trial, steady, TREND_MOST_READINGS);
    must(profile_warn(trial.profile, "dropped", "events were dropped"));
    assert_int_equal(judge(&trial), OUTCOME_CLEAN); /* snapshots do not depend on events */
    series->by_profile = true;
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
    series->by_profile = false;
    must(profile_warn(trial.profile, "workers", "its workers were not profiled"));
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
}

/* A line that keeps 1,000 more blocks from malloc at each reading, all older than two GCs. It also
 * has `owners` live objects that could each own one. */
static void add_blocks(struct trial *trial, uint64_t owners, bool with_major_gcs)
{
    struct series *series = add_process(trial, steady, TREND_MOST_READINGS);
    must(profile_add_native(trial->profile));
    struct profile *native = trial->profile->native;
    memcpy(series->blocks.ruby_library, "libruby.so", sizeof("libruby.so"));
    for (size_t i = 0; i < series->count; i++) {
        struct profile_counts counts = {.allocated = 1000 * i,
                                        .live = 1000 * i,
                                        .live_bytes = 4000000 * i,
                                        .live_by_age = {[PROFILE_AGES - 1] = 1000 * i}};
        native->sites.count = 0;
        native->totals = (struct profile_counts){0};
        add_site(native, "app.rb", 3, "ext.so!wrap", counts);
        struct block_reading reading = {.time = series->readings[i].time};
        reading.gcs = reading.major_gcs = with_major_gcs ? i : 0;
        must(block_log_add(&series->blocks, &trial->evidence.paths.texts, reading, native));
    }
    struct profile_counts objects = {
        .allocated = owners, .live = owners, .live_by_age = {[PROFILE_AGES - 1] = owners}};
    add_site(trial->profile, "app.rb", 3, "Wrapper", objects);
}

static void blocks_with_no_owner_are_a_leak(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_blocks(&trial, 10, false);
    assert_int_equal(judge(&trial), OUTCOME_GROWING);
    trial.profile->native->dropped = 1;
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
}

static void blocks_that_may_have_owners_need_a_major_gc(void **state)
{
    for (int with_major_gcs = 0; with_major_gcs < 2; with_major_gcs++) {
        AUTO(trial_deinit) struct trial trial = new_trial();
        add_blocks(&trial, 8000, with_major_gcs);
        assert_int_equal(judge(&trial), with_major_gcs ? OUTCOME_GROWING : OUTCOME_INCONCLUSIVE);
        assert_int_equal(has_note(&trial, "GC has not reached"), !with_major_gcs);
    }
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
        cmocka_unit_test(an_idle_process_is_never_clean),
        cmocka_unit_test(a_pause_in_the_load_is_no_bound),
        cmocka_unit_test(too_short_a_run_says_what_to_run),
        cmocka_unit_test(without_snapshots_three_major_gcs_are_needed),
        cmocka_unit_test(an_idle_worker_is_excused_only_with_subprocesses),
        cmocka_unit_test(an_idle_master_is_excused),
        cmocka_unit_test(a_leak_in_one_process_is_enough),
        cmocka_unit_test(a_profile_with_gaps_clears_nothing),
        cmocka_unit_test(blocks_with_no_owner_are_a_leak),
        cmocka_unit_test(blocks_that_may_have_owners_need_a_major_gc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
