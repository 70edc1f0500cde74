#include "memattach/analysis/trend.h"
#include "memattach/base/scope.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static const struct trend_clock even = {9, {0, 1, 2, 3, 4, 5, 6, 7, 8}, {0}};

static enum trend in_kib(const struct trend_clock *clock, const double *kib)
{
    double bytes[TREND_MOST_READINGS];
    for (size_t i = 0; i < TREND_MOST_READINGS; i++)
        bytes[i] = kib[i] * 1024;
    return trend_of(clock, bytes, TREND_LEAST_BYTES);
}

static void shapes_have_their_trends(void **state)
{
    static const struct {
        const char *name;
        enum trend trend;
        double kib[TREND_MOST_READINGS];
    } cases[] = {
        {"steady", TREND_GROWING, {0, 1, 2, 3, 4, 5, 6, 7, 8}},
        {"old and large",
         TREND_GROWING,
         {9e5, 900001, 900002, 900003, 900004, 900005, 900006, 900007, 900008}},
        {"after a warm-up", TREND_GROWING, {0, 900, 910, 920, 930, 940, 950, 960, 970}},
        {"in bursts", TREND_GROWING, {0, 0, 50, 50, 50, 100, 100, 150, 150}},
        {"with noise", TREND_GROWING, {0, 90, 80, 250, 300, 290, 480, 560, 640}},
        {"late to start", TREND_GROWING, {0, 0, 0, 0, 0, 20, 40, 60, 80}},
        {"beside a table that doubles", TREND_GROWING, {0, 5, 10, 15, 420, 425, 430, 435, 440}},
        {"flat", TREND_BOUNDED, {5, 5, 5, 5, 5, 5, 5, 5, 5}},
        {"one step", TREND_BOUNDED, {5, 5, 5, 5, 5, 5, 300, 300, 300}},
        {"fills and stops", TREND_BOUNDED, {0, 20, 40, 60, 80, 100, 120, 121, 120}},
        {"a memo of few keys", TREND_BOUNDED, {0, 400, 640, 784, 870, 922, 953, 972, 983}},
        {"cleared", TREND_BOUNDED, {0, 50, 100, 10, 60, 110, 20, 70, 120}},
        {"cleared once", TREND_BOUNDED, {300, 350, 0, 50, 100, 150, 200, 250, 300}},
        {"has only just stopped", TREND_UNSETTLED, {0, 20, 40, 60, 80, 100, 120, 140, 140}},
        {"slows", TREND_UNSETTLED, {0, 220, 390, 530, 630, 710, 780, 830, 870}},
        {"twice", TREND_UNSETTLED, {0, 0, 0, 200, 200, 200, 200, 400, 400}},
        {"leaps at the end", TREND_UNSETTLED, {0, 0, 0, 0, 0, 0, 0, 9000, 9000}},
        {"swings upwards", TREND_UNSETTLED, {0, 300, 100, 500, 300, 800, 600, 1000, 700}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (in_kib(&even, cases[i].kib) != cases[i].trend)
            fail_msg("%s: %d", cases[i].name, in_kib(&even, cases[i].kib));
}

static void a_leak_that_follows_a_fading_load_still_grows(void **state)
{
    const double fading[] = {0, 400, 640, 784, 870, 922, 953, 972, 983};
    struct trend_clock clock = even;
    for (size_t i = 0; i < clock.count; i++)
        clock.work[i] = fading[i] * 1000;
    assert_int_equal(in_kib(&clock, fading), TREND_GROWING);
}

static void a_memo_of_skewed_keys_slackens(void **state)
{
    assert_true(trend_is_slowing(&even, (double[]){0, 90, 145, 188, 224, 256, 284, 309, 331}));
    assert_false(
        trend_is_slowing(&even, (double[]){0, 900, 940, 980, 1020, 1060, 1100, 1140, 1180}));
    assert_false(trend_is_slowing(&even, (double[]){0, 40, 85, 120, 155, 200, 235, 270, 310}));
}

static void noise_is_hardly_ever_growth(void **state)
{
    int counts[TREND_GROWING + 1] = {0};
    srandom(1);
    for (int round = 0; round < 100000; round++) {
        double kib[TREND_MOST_READINGS];
        for (size_t i = 0; i < TREND_MOST_READINGS; i++)
            kib[i] = (double)(random() % 100);
        counts[in_kib(&even, kib)]++;
    }
    assert_in_range(counts[TREND_GROWING], 0, 100);
    assert_in_range(counts[TREND_UNSETTLED], 0, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_have_their_trends),
        cmocka_unit_test(a_leak_that_follows_a_fading_load_still_grows),
        cmocka_unit_test(a_memo_of_skewed_keys_slackens),
        cmocka_unit_test(noise_is_hardly_ever_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
