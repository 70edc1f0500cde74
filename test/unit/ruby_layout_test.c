/* Choosing a release series, and walking Hashes in each of their layouts. */
#include "unit.h"

#include "memattach/protocol/ruby_values.h"
#include "memattach/ruby/ruby.h"

#define DELETED UINT64_MAX

static struct ruby_layout layout_of(const char *version)
{
    struct ruby_layout layout;
    assert_true(ruby_layout_of(version, &layout));
    return layout;
}

/* Each Hash below has the pairs 1 => 2 and 3 => 4. */
static void assert_pairs(const char *version, const void *hash)
{
    struct ruby_layout layout = layout_of(version);
    struct ruby_entries each = ruby_hash_entries(&layout, (uintptr_t)hash);
    for (uint64_t key = 1; key <= 3; key += 2) {
        assert_true(ruby_next_entry(&each));
        assert_int_equal(each.key, key);
        assert_int_equal(each.value, key + 1);
    }
    assert_false(ruby_next_entry(&each));
}

static void a_series_is_matched_by_whole_numbers(void **state)
{
    struct ruby_layout layout;
    assert_true(ruby_layout_of("3.1", &layout));
    assert_true(ruby_layout_of("3.1.12", &layout));
    assert_false(ruby_layout_of("3.10.0", &layout));
    assert_false(ruby_layout_of("3.", &layout));
}

static void a_large_hash_skips_deleted_and_shifted_entries(void **state)
{
    const uint64_t entries[] = {7, 9, 9, 7, 1, 2, DELETED, 9, 9, 7, 3, 4};
    struct {
        uint64_t flags, class, pointer;
        struct ruby_table table;
    } hash = {TYPE_HASH, .table = {.first = 1, .end = 4, .entries = entries}};
    hash.pointer = (uintptr_t)&hash.table;
    assert_pairs("2.5", &hash);
    hash.flags |= HASH_IS_LARGE;
    assert_pairs("3.2", &hash);
    hash.pointer = 0;
    assert_pairs("3.3", &hash);
}

static void a_small_hash_has_three_layouts(void **state)
{
    const uint64_t flags = TYPE_HASH | 2 << HASH_SMALL_BOUND_SHIFT;
    const uint64_t triples[12] = {7, 1, 2, 7, 3, 4}, pairs[12] = {1, 2, 3, 4};
    assert_pairs("2.6", (const uint64_t[12]){flags, 0, (uintptr_t)triples});
    assert_pairs("2.7", (const uint64_t[12]){flags, 0, (uintptr_t)pairs});
    assert_pairs("3.3", (const uint64_t[12]){flags, 0, 0, 0, 1, 2, 3, 4});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_series_is_matched_by_whole_numbers),
        cmocka_unit_test(a_large_hash_skips_deleted_and_shifted_entries),
        cmocka_unit_test(a_small_hash_has_three_layouts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
