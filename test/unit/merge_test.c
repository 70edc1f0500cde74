#include "profiles.h"

#include "memattach/model/merge.h"

#define SITES 4
#define INTERVALS 5
#define OBJECTS 300

static struct profile *merge_two(struct profile *first, struct profile *second)
{
    struct profile_list parts = {0};
    struct profile *sum = NULL;
    must(VEC_PUSH(&parts, first));
    must(VEC_PUSH(&parts, second));
    must(profile_merge(&parts, &sum));
    return sum;
}

static struct profile *worker(int pid, double started_at)
{
    struct profile *profile = new_profile(pid, started_at, 10);
    profile->ending = PROFILE_RESTORED;
    add_site(profile, "a.rb", 1, "String", counts_of(100, 10));
    add_stack(profile, "A#run", "b.rb", 2, counts_of(100, 10));
    add_site(profile, "a.rb", (uint32_t)pid, "Hash", counts_of(5, 5));
    must(VEC_PUSH(&profile->timeline, (struct profile_moment){.rss_bytes = 1000}));
    must(VEC_PUSH(&profile->timeline, (struct profile_moment){10, 2000, 105, 15, 3, 1}));
    return profile;
}

static void processes_add_up_and_are_kept(void **state)
{
    struct profile *troubled = worker(3, 100.5);
    troubled->ending = PROFILE_NOT_RESTORED;
    troubled->dropped = 4;
    must(profile_warn(troubled, "dropped", "4 were dropped"));
    AUTO(profile_release)
    struct profile *sum = merge_two(merge_two(worker(9, 100), troubled), worker(5, 101));

    assert_int_equal(sum->pid, 9);
    assert_int_equal(sum->processes.count, 3);
    assert_int_equal(sum->processes.items[1]->pid, 3);
    assert_int_equal(sum->totals.allocated, 315);
    assert_int_equal(sum->sites.count, 4);
    assert_int_equal(sum->stacks.count, 1);
    assert_int_equal(sum->stacks.items[0].counts.live, 30);
    assert_int_equal(sum->dropped, 4);
    assert_int_equal(sum->ending, PROFILE_NOT_RESTORED);
    assert_int_equal(sum->warnings.count, 1);
    assert_string_equal(sum->warnings.items[0].message, "PID 3: 4 were dropped");
    assert_true(sum->duration_seconds == 11);
    assert_int_equal(sum->timeline.items[1].allocated, 315);
    assert_int_equal(sum->timeline.items[1].rss_bytes, 6000);
}

static void time_between_recordings_is_left_out(void **state)
{
    AUTO(profile_release) struct profile *sum = merge_two(worker(9, 5000), worker(9, 100));
    assert_true(sum->duration_seconds == 20);
    assert_int_equal(sum->processes.count, 2);
    assert_int_equal(sum->warnings.count, 0);
}

static void one_recording_twice_gets_a_warning(void **state)
{
    AUTO(profile_release) struct profile *sum = merge_two(worker(9, 100), worker(9, 100));
    assert_int_equal(sum->totals.allocated, 210);
    assert_string_equal(sum->warnings.items[0].code, "repeated");
}

struct life {
    int site, born, freed; /* intervals; INTERVALS or more is never */
};

static struct profile_counts observe(const struct life *lives, int site, int first, int last)
{
    uint64_t allocated = 0, live = 0, earlier = 0;
    for (const struct life *life = lives; life < lives + OBJECTS; life++) {
        if (life->site != site || life->born > last)
            continue;
        allocated += life->born >= first;
        *(life->born >= first ? &live : &earlier) += life->freed > last;
    }
    struct profile_counts counts = counts_of(allocated, live);
    counts.earlier_live = earlier;
    counts.earlier_bytes = 40 * earlier;
    return counts;
}

static struct profile *join(const struct life *lives, int first)
{
    struct profile_list parts = {0};
    for (int i = INTERVALS - 1; i >= first; i--) {
        struct profile *interval = new_profile(7, 100 + 60 * i, 60);
        interval->attached_at = 100;
        for (int site = 0; site < SITES; site++)
            add_site(interval, "a.rb", (uint32_t)site, "String", observe(lives, site, i, i));
        must(VEC_PUSH(&parts, interval));
    }
    struct profile *joined = NULL;
    must(profile_merge(&parts, &joined));
    return joined;
}

static void joined_intervals_equal_one_long_profile(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 100; round++) {
        struct life lives[OBJECTS];
        for (struct life *life = lives; life < lives + OBJECTS; life++) {
            *life = (struct life){rand_r(&seed) % SITES, rand_r(&seed) % INTERVALS, 0};
            life->freed = life->born + rand_r(&seed) % INTERVALS;
        }
        AUTO(profile_release) struct profile *whole = join(lives, 0);
        assert_int_equal(whole->processes.count + whole->warnings.count, 0);
        assert_true(whole->duration_seconds == 60 * INTERVALS);
        VEC_EACH (site, &whole->sites) {
            struct profile_counts truth = observe(lives, (int)site->line, 0, INTERVALS - 1);
            assert_memory_equal(&site->counts, &truth, sizeof(truth));
        }

        AUTO(profile_release) struct profile *tail = join(lives, 2);
        assert_string_equal(tail->warnings.items[0].code, "partial_intervals");
        assert_int_equal(tail->totals.allocated, tail->totals.freed + tail->totals.live);
        assert_int_equal(tail->totals.live + tail->totals.earlier_live, whole->totals.live);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_add_up_and_are_kept),
        cmocka_unit_test(time_between_recordings_is_left_out),
        cmocka_unit_test(one_recording_twice_gets_a_warning),
        cmocka_unit_test(joined_intervals_equal_one_long_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
