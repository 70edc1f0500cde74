/* The kind, cause and advice that the judge gives to each part that grows. */
#include "verdicts.h"

/* The one growing finding of the story. It lasts as long as the trial. */
static const struct finding *only_finding(struct trial *trial, struct story story)
{
    add_process(trial, story, TREND_MOST_READINGS);
    assert_int_equal(judge(trial), OUTCOME_GROWING);
    assert_int_equal(trial->verdict.growing_findings, 1);
    assert_non_null(trial->verdict.findings.items->advice);
    return trial->verdict.findings.items;
}

/* A megabyte a minute, in MiB. */
static double creeping(const struct story *story, double time)
{
    (void)story;
    return time / 50;
}

static double piling(const struct story *story, double time)
{
    return 2 * age(story, time);
}

static double shrinking(const struct story *story, double time)
{
    return 100 - rising(story, time) * BLOCK_BYTES / MIB;
}

static void each_part_has_its_kind(void **state)
{
    static const struct {
        enum finding_kind kind;
        struct story story;
    } cases[] = {
        {KIND_RETAINED, {.entries = rising}},
        {KIND_VM, {.call_caches = rising}},
        {KIND_NATIVE, {.lost_blocks = rising}},
        {KIND_MAPPING, {.mappings = creeping}},
        {KIND_THREADS, {.threads = rising, .mappings = creeping}},
        {KIND_GARBAGE, {.dead_blocks = piling, .period = 99}},
        {KIND_FRAGMENTATION, {.malloc_free = creeping}},
        {KIND_UNKNOWN, {.malloc_used = creeping}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(trial_deinit) struct trial trial = new_trial();
        assert_string_equal(finding_kind_names[only_finding(&trial, cases[i].story)->kind],
                            finding_kind_names[cases[i].kind]);
    }
}

static void the_cause_is_the_line_above_the_entries_and_not_the_heaviest(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    struct profile_counts kept = {
        .allocated = 9, .live = 9, .live_by_age = {[PROFILE_AGES - 1] = 9}};
    add_site(trial.profile, GEM_FILE, 5, "Entry", counts_of(5009, 509));
    add_stack(trial.profile, "Page#render", APP_FILE, 20, counts_of(5000, 500));
    add_stack(trial.profile, "Cart#watch", APP_FILE, 30, kept);
    const struct finding *finding = only_finding(&trial, (struct story){.entries = rising});
    assert_string_equal(finding->cause.file, APP_FILE);
    assert_int_equal(finding->cause.line, 30);
    assert_string_equal(finding->cause.method, "Cart#watch");
}

static void a_leak_in_rubys_own_code_is_called_its_bug(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    const struct finding *finding = only_finding(
        &trial, (struct story){.lost_blocks = rising, .caller = "libruby.so!tr_trans"});
    assert_int_equal(finding->cause.line, 3);
    assert_non_null(strstr(finding->advice, "probably a bug in Ruby 3.3.0"));
}

static void a_leak_that_fills_free_memory_is_still_seen(void **state)
{
    assert_int_equal(outcome_of((struct story){.lost_blocks = rising, .malloc_free = shrinking}),
                     OUTCOME_GROWING);
}

static void blocks_that_replace_older_ones_are_no_sure_leak(void **state)
{
    assert_int_equal(outcome_of((struct story){.lost_blocks = rising, .older_frees = rising}),
                     OUTCOME_INCONCLUSIVE);
}

static void dropped_frees_make_no_leak(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_process(&trial, (struct story){.lost_blocks = rising}, TREND_MOST_READINGS);
    trial.profile->native->dropped = 1;
    assert_int_equal(judge(&trial), OUTCOME_INCONCLUSIVE);
}

static void the_garbage_that_ruby_allows_is_clean_unless_the_gc_is_off(void **state)
{
    struct story story = {.dead_blocks = creeping, .caller = "libruby.so!str_new", .period = 99};
    assert_int_equal(outcome_of(story), OUTCOME_CLEAN);
    story.gc_is_disabled = true;
    AUTO(trial_deinit) struct trial trial = new_trial();
    assert_non_null(strstr(only_finding(&trial, story)->advice, "GC.enable"));
}

/* In MiB; each GC turns these into lost blocks. */
static double wrapped_until_gc(const struct story *story, double time)
{
    return floor(50 * age(story, time)) * BLOCK_BYTES / MIB;
}

static double lost_at_gc(const struct story *story, double time)
{
    return 50 * (time - age(story, time));
}

static void blocks_that_outlive_their_wrappers_are_lost_however_rare_the_gc(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    struct story story = {.lost_blocks = lost_at_gc, .dead_blocks = wrapped_until_gc, .period = 12};
    assert_int_equal(only_finding(&trial, story)->kind, KIND_NATIVE);
}

static void what_only_a_request_holds_is_not_growth(void **state)
{
    for (int in_server = 0; in_server < 2; in_server++) {
        AUTO(trial_deinit) struct trial trial = new_trial();
        add_site(trial.profile, GEM_FILE, 5, "Entry", counts_of(9, 9));
        add_stack(trial.profile, "call", in_server ? "/gems/puma-6.4.0/lib/puma.rb" : APP_FILE, 1,
                  counts_of(9, 9));
        trial.profile->frames.items->file = APP_FILE;
        add_process(&trial, (struct story){.entries = rising}, TREND_MOST_READINGS);
        VEC_EACH (step, &trial.evidence.paths.steps)
            step->on_stack = true;
        assert_int_equal(judge(&trial), in_server ? OUTCOME_INCONCLUSIVE : OUTCOME_GROWING);
    }
}

static void an_old_buffer_has_the_line_that_appends_most_often(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    struct series *series =
        add_process(&trial, (struct story){.entries = rising}, TREND_MOST_READINGS);
    for (size_t i = 0; i < series->count; i++)
        series->readings[i].census.rows.count = 0;
    for (uint64_t i = 0; i < 5; i++) {
        struct heap_frame frames[] = {{GEM_FILE, "write", i}, {APP_FILE, "audit", i < 3 ? 7 : 8}};
        must(series_add_append(series, &trial.evidence.paths, path_to(&trial, 0, "$cache", "Array"),
                               frames, COUNT_OF(frames), i == 4 ? 2 : 1 + (i == 0)));
    }
    assert_int_equal(judge(&trial), OUTCOME_GROWING);
    assert_int_equal(trial.verdict.findings.items->cause.line, 7);
}

static void jit_code_grows_only_with_new_ruby_code(void **state)
{
    struct story story = {.jit = creeping, .lost_blocks = rising, .caller = "libruby.so!yjit"};
    assert_int_equal(outcome_of(story), OUTCOME_INCONCLUSIVE);
    AUTO(trial_deinit) struct trial trial = new_trial();
    add_site(trial.profile, APP_FILE, 40, "(imemo: iseq)", counts_of(1000, 10));
    const struct finding *finding = only_finding(&trial, story);
    assert_int_equal(finding->kind, KIND_JIT);
    assert_int_equal(finding->cause.line, 40);
}

static void what_a_finding_explains_is_not_reported_again(void **state)
{
    AUTO(trial_deinit) struct trial trial = new_trial();
    only_finding(&trial, (struct story){.lost_blocks = rising, .scale = 100});
    assert_in_range((int)(trial.verdict.explained_share * 100), 99, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_part_has_its_kind),
        cmocka_unit_test(the_cause_is_the_line_above_the_entries_and_not_the_heaviest),
        cmocka_unit_test(a_leak_in_rubys_own_code_is_called_its_bug),
        cmocka_unit_test(a_leak_that_fills_free_memory_is_still_seen),
        cmocka_unit_test(blocks_that_replace_older_ones_are_no_sure_leak),
        cmocka_unit_test(dropped_frees_make_no_leak),
        cmocka_unit_test(the_garbage_that_ruby_allows_is_clean_unless_the_gc_is_off),
        cmocka_unit_test(blocks_that_outlive_their_wrappers_are_lost_however_rare_the_gc),
        cmocka_unit_test(what_only_a_request_holds_is_not_growth),
        cmocka_unit_test(an_old_buffer_has_the_line_that_appends_most_often),
        cmocka_unit_test(jit_code_grows_only_with_new_ruby_code),
        cmocka_unit_test(what_a_finding_explains_is_not_reported_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
