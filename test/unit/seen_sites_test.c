#include "unit.h"

#include "memattach/protocol/seen_sites.h"

/* All of these fall in one set. */
static uint64_t rival(uint64_t number)
{
    return UINT64_C(0xab) << 56 | number << 40;
}

static void the_count_stops_at_its_most(void **state)
{
    struct seen_sites seen = {0};
    for (uint32_t before = 0; before < 20; before++)
        assert_int_equal(count_seen(&seen, rival(1)),
                         before < MOST_TIMES_SEEN ? before : MOST_TIMES_SEEN);
}

static void sites_that_share_a_set_are_counted_apart(void **state)
{
    struct seen_sites seen = {0};
    for (uint32_t round = 0; round <= MOST_TIMES_SEEN; round++)
        for (uint64_t site = 0; site < SEEN_WAYS; site++)
            assert_int_equal(count_seen(&seen, rival(site)), round);
}

static void a_full_set_forgets_its_oldest_site(void **state)
{
    struct seen_sites seen = {0};
    for (uint64_t site = 1; site <= SEEN_WAYS + 1; site++)
        assert_int_equal(count_seen(&seen, rival(site)), 0);
    for (uint64_t site = 2; site <= SEEN_WAYS + 1; site++)
        assert_int_equal(count_seen(&seen, rival(site)), 1);
    assert_int_equal(count_seen(&seen, rival(1)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_count_stops_at_its_most),
        cmocka_unit_test(sites_that_share_a_set_are_counted_apart),
        cmocka_unit_test(a_full_set_forgets_its_oldest_site),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
