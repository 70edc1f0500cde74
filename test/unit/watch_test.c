/* The rules of `watch` that take hours to show in a live process. */
#include "memattach/analysis/causes.h"
#include "memattach/analysis/past.h"
#include "memattach/model/counts.h"
#include "memattach/model/running_total.h"
#include "memattach/tally/pace.h"
#include "profiles.h"

#include <math.h>

#define MB 1048576.0
#define MINUTE 60.0
#define HOUR 3600.0
#define DAY 86400.0
#define GROWTH_SECONDS (5 * MINUTE)

static void add_reading(struct incident_moments *past, double time, double megabytes)
{
    uint64_t bytes = (uint64_t)(megabytes * MB);
    must(past_add(past, (struct incident_moment){time, bytes, bytes, 0, 0, 0, 0}));
}

/* When a watch would first see steady growth in this curve of megabytes; 0 for never. */
static double growth_seen_at(double (*curve)(double), double seconds)
{
    AUTO(vec_deinit) struct incident_moments past = {0};
    for (int time = 0; time < seconds; time += 5) {
        add_reading(&past, time, curve(time));
        if (time % 20 == 0 && past_steady_growth(&past, 0, GROWTH_SECONDS) > 0)
            return time;
    }
    return 0;
}

static double fast_leak(double time)
{
    return 200 + 20 * time / MINUTE;
}

static double slow_leak_under_spikes(double time)
{
    return 300 + 10 * time / HOUR + (fmod(time, 700) < 20 ? 400 : 0);
}

static double warm_up(double time)
{
    return 400 - 300 * exp(-time / (2 * MINUTE));
}

static double one_step(double time)
{
    return time < HOUR ? 200 : 900;
}

static double sawtooth(double time)
{
    return 200 + fmod(time, 2 * MINUTE) * 2;
}

static void steady_growth_is_seen_at_any_pace(void **state)
{
    assert_in_range(growth_seen_at(fast_leak, HOUR), GROWTH_SECONDS, GROWTH_SECONDS + MINUTE);
    assert_in_range(growth_seen_at(slow_leak_under_spikes, DAY), 4 * HOUR, 12 * HOUR);
}

static void a_warm_up_a_step_and_a_sawtooth_are_not_growth(void **state)
{
    assert_int_equal(growth_seen_at(warm_up, DAY), 0);
    assert_int_equal(growth_seen_at(one_step, DAY), 0);
    assert_int_equal(growth_seen_at(sawtooth, DAY), 0);
}

static void a_month_of_readings_is_bounded_and_keeps_its_extremes(void **state)
{
    AUTO(vec_deinit) struct incident_moments past = {0};
    for (int time = 0; time < 30 * DAY; time++)
        add_reading(&past, time, time == 1000 ? 900 : time == 2000 ? 50 : 200);
    uint64_t most = 0, least = UINT64_MAX;
    size_t recent = 0;
    VEC_EACH (moment, &past) {
        most = MAX(most, moment->rss_bytes);
        least = MIN(least, moment->least_rss_bytes);
        recent += moment->time >= 30 * DAY - MINUTE;
    }
    assert_in_range(past.capacity, 0, 2048);
    assert_in_range(recent, 45, 60);
    assert_int_equal(most, 900 * MB);
    assert_int_equal(least, 50 * MB);
}

static void a_jump_starts_where_a_slow_rise_turns_steep(void **state)
{
    AUTO(vec_deinit) struct incident_moments past = {0};
    for (int time = 0; time <= 40; time++)
        add_reading(&past, time, 100 + time);
    assert_int_equal(past_knee(&past, past.items[0]).time, 0);
    for (int time = 41; time <= 45; time++)
        add_reading(&past, time, 140 + 50 * (time - 40));
    assert_int_equal(past_knee(&past, past.items[0]).time, 40);
}

static void the_usual_jump_catches_100_mb_in_a_gigabyte(void **state)
{
    assert_in_range(past_usual_jump(1 << 30), 50e6, 80e6);
}

static struct profile_counts with_peak(double live, double peak)
{
    return (struct profile_counts){.allocated_owned_bytes = (uint64_t)(peak * MB),
                                   .live_owned_bytes = (uint64_t)(live * MB),
                                   .peak_owned_bytes = (uint64_t)(peak * MB)};
}

static void add_call(struct profile *profile, const char *file, uint32_t line, double live,
                     double peak)
{
    add_site(profile, "/gems/gems/orm-1.0/lib/orm.rb", (uint32_t)profile->sites.count + 1, "",
             with_peak(live, peak));
    add_stack(profile, "run", file, line, with_peak(live, peak));
}

static void causes_are_the_application_lines_that_rose(void **state)
{
    AUTO(profile_release) struct profile *before = new_profile(1, 0, 10);
    AUTO(profile_release) struct profile *during = new_profile(1, 10, 10);
    AUTO(baseline_deinit) struct baseline baseline = {0};
    AUTO(incident_deinit) struct incident incident = {.rss_peak_bytes = (uint64_t)(100 * MB)};
    add_call(before, "/srv/app/cache.rb", 3, 500, 500);
    add_call(during, "/srv/app/cache.rb", 3, 500, 500);
    add_call(during, "/srv/app/export.rb", 9, 0, 60);
    add_call(during, "/srv/app/export.rb", 9, 0, 40);
    must(baseline_take(&baseline, before));
    must(causes_find(&incident, during, &baseline));
    assert_int_equal(incident.causes.count, 1);
    assert_string_equal(incident.causes.items->file, "/srv/app/export.rb");
    assert_int_equal(incident.causes.items->bytes, 100 * MB);
}

static void only_a_young_and_busy_process_warms_up(void **state)
{
    struct incident spread = {.sampled = true,
                              .rss_peak_bytes = (uint64_t)(90 * MB),
                              .rss_after_bytes = (uint64_t)(90 * MB)};
    assert_true(causes_are_warm_up(&spread, (struct maturity){30, 5e6, 9e6}));
    assert_true(causes_are_warm_up(&spread, (struct maturity){DAY, 5e6, 9e6}));
    assert_false(causes_are_warm_up(&spread, (struct maturity){DAY, 5e9, 9e6}));
    assert_false(causes_are_warm_up(&spread, (struct maturity){30, 5e6, 100}));
    spread.largest_run_peak_bytes = (uint64_t)(60 * MB);
    assert_false(causes_are_warm_up(&spread, (struct maturity){30, 5e6, 9e6}));
}

static void a_running_total_is_bounded_and_loses_nothing(void **state)
{
    AUTO(running_total_deinit) struct running_total total = {0};
    size_t sizes[2] = {0};
    for (int interval = 0; interval < 200; interval++) {
        AUTO(profile_release) struct profile *profile = new_profile(1, interval, 1);
        for (int i = 0; i < 100; i++) {
            char file[64];
            (void)snprintf(file, sizeof(file), "/srv/app/made_%d.rb", i ? interval * 100 + i : 0);
            add_site(profile, file, 1, "String", counts_of(10, 1));
            add_stack(profile, "run", file, 2, counts_of(10, 1));
        }
        must(running_total_add(&total, profile, TOTAL_ALLOCATED));
        sizes[interval / 100] = total.sum->strings.bytes + total.sum->frame_lists.bytes +
                                total.sum->sites.count + total.sum->frames.count;
    }
    assert_int_equal(sizes[0], sizes[1]);
    assert_int_equal(total.sum->totals.allocated, 200 * 100 * 10);
    assert_int_equal(total.sum->stacks.items->counts.allocated, 200 * 10);
}

static void add_release(struct running_total *total, int release)
{
    AUTO(profile_release) struct profile *profile = new_profile(1, release, 1);
    char file[64];
    (void)snprintf(file, sizeof(file), "/srv/releases/%d/app.rb", release);
    for (uint32_t line = 1; line <= 4000; line++)
        add_site(profile, file, line, "String", counts_of(10, 1));
    must(running_total_add(total, profile, TOTAL_ALLOCATED));
}

static void a_running_total_starts_anew_only_when_new_code_does_not_fit(void **state)
{
    AUTO(running_total_deinit) struct running_total total = {0};
    for (int round = 1; round <= 2; round++) {
        add_release(&total, 1);
        running_total_renew(&total);
        assert_int_equal(total.sum->totals.allocated, round * 40000);
    }
    add_release(&total, 2);
    running_total_renew(&total);
    add_release(&total, 2);
    assert_int_equal(total.sum->totals.allocated, 40000);
    assert_int_equal(total.sum->sites.count, 4000);
}

static struct poll_reading reading(double rss, double faulted, double in_use, double peak)
{
    return (struct poll_reading){(uint64_t)(rss * MB), (uint64_t)(faulted * MB),
                                 (uint64_t)(in_use * MB), (uint64_t)(peak * MB)};
}

static void a_spike_is_seen_wherever_in_it_a_poll_reads_the_samples(void **state)
{
    struct poll_reading before = reading(16, 0, 0, 0), after = reading(16, 120, 0, 120);
    struct poll_reading polls[] = {before, reading(16, 0, 80, 80), reading(56, 40, 120, 120),
                                   reading(16, 0, 0, 120)};
    for (size_t i = 0; i < COUNT_OF(polls); i++)
        assert_int_equal(past_unseen_peak((struct poll_reading[]){polls[i], before}, after, 0),
                         (uint64_t)(136 * MB));
}

static void allocations_or_faults_alone_are_no_spike(void **state)
{
    struct poll_reading last[] = {reading(200, 0, 0, 0), reading(200, 0, 0, 0)};
    assert_int_equal(past_unseen_peak(last, reading(200, 1, 0, 120), 0), 0);
    assert_int_equal(past_unseen_peak(last, reading(200, 120, 1, 1), 0), 0);
}

#define PACE 200
#define DRAIN_SECONDS 0.05

struct paced {
    struct pace pace;
    uint32_t doublings;
    double bytes_in_use;
    uint64_t details; /* for each sample */
};

/* The samples a second of a process that would give `demand` at the narrowest gaps. */
static double run_paced(struct paced *paced, double seconds, double demand, double rise_per_second)
{
    double total = 0;
    for (int i = 0; i < lround(seconds / DRAIN_SECONDS); i++) {
        double before = floor(total);
        total += demand * DRAIN_SECONDS / (1 << paced->doublings);
        paced->bytes_in_use += rise_per_second * DRAIN_SECONDS;
        uint64_t samples = (uint64_t)(total - before);
        struct pace_step step = {DRAIN_SECONDS, samples, (uint64_t)paced->bytes_in_use,
                                 samples * paced->details};
        paced->doublings = pace_advance(&paced->pace, step);
    }
    return total / seconds;
}

static void samples_keep_to_their_pace_at_any_rate(void **state)
{
    for (int demand = 100; demand <= 12800; demand *= 2) {
        struct paced paced = {.pace.per_second = PACE};
        run_paced(&paced, 0.2, demand * 0.9, 0);
        assert_true(run_paced(&paced, 0.5, demand * 0.9, 0) < 1.6 * PACE);
        assert_true(fabs(run_paced(&paced, 60, demand * 0.9, 0) - MIN(demand * 0.9, PACE)) < 2);
    }
}

static void samples_with_many_details_are_fewer_except_in_a_rise(void **state)
{
    struct paced paced = {.pace.per_second = PACE, .details = 30};
    run_paced(&paced, 5, 1000, 0);
    assert_true(fabs(run_paced(&paced, 60, 1000, 0) - PACE / 4.0) < 2);
    assert_true(run_paced(&paced, 2, 4000, 500 * MB) > 3800);
}

static void a_rise_and_a_burst_after_a_quiet_time_get_all_their_samples(void **state)
{
    struct paced paced = {.pace.per_second = PACE};
    run_paced(&paced, 60, 10000, 0);
    assert_true(run_paced(&paced, 2, 2000, 500 * MB) > 1900);
    run_paced(&paced, 60, 0, 0);
    assert_true(run_paced(&paced, 1, 2000, 0) > 1990);
    assert_true(run_paced(&paced, 60, 2000, 0) < 1.1 * PACE);
}

static void a_wide_start_has_no_burst_but_yields_to_a_rise(void **state)
{
    struct paced paced = {.pace.per_second = PACE};
    paced.doublings = pace_start_wide(&paced.pace);
    struct paced rising = paced;
    assert_true(run_paced(&paced, 0.2, 8 * PACE, 60 * MB) < 1.1 * PACE); /* its first garbage */
    assert_true(run_paced(&rising, 1, 2000, 500 * MB) > 1800);
}

static void garbage_is_no_rise(void **state)
{
    struct paced paced = {.pace.per_second = PACE};
    double sum = 0;
    for (int gcs = 0; gcs < 600; gcs++) {
        sum += run_paced(&paced, 0.1, 2000, 320 * MB);
        paced.bytes_in_use = 0;
    }
    assert_true(sum / 600 < 1.1 * PACE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_growth_is_seen_at_any_pace),
        cmocka_unit_test(a_warm_up_a_step_and_a_sawtooth_are_not_growth),
        cmocka_unit_test(a_month_of_readings_is_bounded_and_keeps_its_extremes),
        cmocka_unit_test(a_jump_starts_where_a_slow_rise_turns_steep),
        cmocka_unit_test(the_usual_jump_catches_100_mb_in_a_gigabyte),
        cmocka_unit_test(causes_are_the_application_lines_that_rose),
        cmocka_unit_test(only_a_young_and_busy_process_warms_up),
        cmocka_unit_test(a_running_total_is_bounded_and_loses_nothing),
        cmocka_unit_test(a_running_total_starts_anew_only_when_new_code_does_not_fit),
        cmocka_unit_test(a_spike_is_seen_wherever_in_it_a_poll_reads_the_samples),
        cmocka_unit_test(allocations_or_faults_alone_are_no_spike),
        cmocka_unit_test(samples_keep_to_their_pace_at_any_rate),
        cmocka_unit_test(samples_with_many_details_are_fewer_except_in_a_rise),
        cmocka_unit_test(a_rise_and_a_burst_after_a_quiet_time_get_all_their_samples),
        cmocka_unit_test(a_wide_start_has_no_burst_but_yields_to_a_rise),
        cmocka_unit_test(garbage_is_no_rise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
