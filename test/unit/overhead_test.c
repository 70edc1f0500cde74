#include "unit.h"

#include "memattach/session/overhead.h"

#include <math.h>

static const struct overhead_run application = {.births = 1000000,
                                                .frees = 1000000,
                                                .frames = 50000,
                                                .definitions = 500,
                                                .sample_rate = 1,
                                                .cpu_seconds = 0.6,
                                                .gauge = {4, 4}};

static void the_same_work_has_the_same_overhead_on_a_slower_machine(void **state)
{
    struct overhead_run slower = application;
    slower.cpu_seconds *= 3;
    slower.gauge.sum /= 3;
    assert_true(overhead_estimate(&application) > 0);
    assert_true(fabs(overhead_estimate(&slower) - overhead_estimate(&application)) < 1e-9);
}

static void every_kind_of_work_adds_to_it(void **state)
{
    struct overhead_run runs[] = {application, application, application, application,
                                  application, application, application};
    runs[0].births *= 2;
    runs[1].frees *= 2;
    runs[2].frames *= 2;
    runs[3].definitions *= 2;
    runs[4].native_calls = 1000;
    runs[5].forced_share = 1;
    runs[6].parallel = true;
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        assert_true(overhead_estimate(&runs[i]) > overhead_estimate(&application));
}

static void it_is_unknown_when_the_readings_cannot_tell(void **state)
{
    struct overhead_run idle = {.sample_rate = 1, .gauge = {1, 1}};
    struct overhead_run ungauged = application, impossible = application;
    ungauged.gauge = (struct speed_gauge){0};
    impossible.births = UINT64_MAX;
    assert_true(overhead_estimate(&idle) < 0);
    assert_true(overhead_estimate(&ungauged) < 0);
    assert_true(overhead_estimate(&impossible) < 0);
}

static void a_reading_gives_a_speed(void **state)
{
    struct speed_gauge gauge = {0};
    speed_gauge_add_reading(&gauge);
    assert_int_equal(gauge.count, 1);
    assert_true(isfinite(gauge.sum) && gauge.sum > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_work_has_the_same_overhead_on_a_slower_machine),
        cmocka_unit_test(every_kind_of_work_adds_to_it),
        cmocka_unit_test(it_is_unknown_when_the_readings_cannot_tell),
        cmocka_unit_test(a_reading_gives_a_speed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
