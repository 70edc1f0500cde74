#include "memory_buffer.h"
#include "unit.h"

#include "memattach/base/intern.h"
#include "memattach/base/memory.h"
#include "memattach/base/text.h"

#include <errno.h>

static void ids_are_dense_and_keys_stay_put(void **state)
{
    AUTO(intern_deinit) struct intern_table table = {0};
    uint32_t id;
    assert_false(intern_find(&table, "", 0, &id));
    must(intern(&table, "a\0b", 3, &id));
    const void *first = intern_key(&table, 0);
    for (uint32_t key = 1; key < 50000; key++) {
        must(intern(&table, &key, sizeof(key), &id));
        assert_int_equal(id, key);
    }
    for (uint32_t key = 1; key < 50000; key++) {
        assert_true(intern_find(&table, &key, sizeof(key), &id));
        assert_int_equal(id, key);
        assert_int_equal((uintptr_t)intern_key(&table, id) % 8, 0);
    }
    assert_ptr_equal(intern_key(&table, 0), first);
    assert_memory_equal(first, "a\0b", 4);
    assert_int_equal(intern_key_size(&table, 0), 3);
    assert_false(intern_find(&table, "a", 1, &id));
}

static void equal_strings_get_one_copy(void **state)
{
    AUTO(intern_deinit) struct intern_table table = {0};
    const char *first, *second, *empty;
    must(intern_string(&table, "name", &first));
    must(intern_string(&table, "", &empty));
    must(intern_string(&table, (char[]){"name"}, &second));
    assert_ptr_equal(first, second);
    assert_string_equal(empty, "");
    assert_int_equal(table.entries.count, 2);
}

static void text_becomes_valid_and_then_harmless(void **state)
{
    static const struct {
        const char *given, *valid, *printable;
    } cases[] = {
        {"caf\xc3\xa9 \xf0\x9f\x92\x8e", "caf\xc3\xa9 \xf0\x9f\x92\x8e", NULL},
        {"cut \xe2\x82", "cut \\xE2\\x82", NULL},
        {"\xc0\xaf", "\\xC0\\xAF", NULL},                   /* too long a form */
        {"\xed\xa0\x80", "\\xED\\xA0\\x80", NULL},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xF4\\x90\\x80\\x80", NULL}, /* past U+10FFFF */
        {"\033[2J\n\x7f", "\033[2J\n\x7f", "\\x1B[2J\\x0A\\x7F"},
        {"\xc2\x9b", "\xc2\x9b", "\\xC2\\x9B"}, /* the one-character CSI */
        {"\xe2\x80\xa8", "\xe2\x80\xa8", "\\xE2\\x80\\xA8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *valid = text_to_utf8(cases[i].given, strlen(cases[i].given));
        AUTO_FREE char *printable = text_to_printable(cases[i].given);
        assert_string_equal(valid, cases[i].valid);
        assert_string_equal(printable, cases[i].printable ? cases[i].printable : valid);
    }
    AUTO_FREE char *with_nul = text_to_utf8("a\0b", 3);
    assert_string_equal(with_nul, "a\\x00b");
}

static void an_error_keeps_its_kind_as_it_gains_words(void **state)
{
    errno = ESRCH;
    struct error *error = error_system("cannot stop %d", 7);
    error = error_suffix(error_prefix(error, "%s: ", "attach"), ". Try %s", "again");
    assert_int_equal(error->kind, ERROR_GONE);
    assert_int_equal(error->system_code, ESRCH);
    assert_error(error, "attach: cannot stop 7: No such process. Try again");
    assert_null(error_suffix(error_prefix(NULL, "a"), "b"));
    assert_error(error_prefix(error_no_memory(), "here: "), "here: out of memory");
}

static void the_first_error_is_kept(void **state)
{
    struct error *first = NULL;
    error_keep_first(&first, NULL);
    error_keep_first(&first, error_of(ERROR_USAGE, "one"));
    error_keep_first(&first, error_new("two"));
    assert_int_equal(first->kind, ERROR_USAGE);
    assert_error(first, "one");
}

static void a_vector_refuses_a_size_that_overflows(void **state)
{
    AUTO(vec_deinit) struct VEC(uint64_t) numbers = {0};
    must(VEC_PUSH(&numbers, 7));
    assert_error(VEC_RESERVE(&numbers, SIZE_MAX / 8 + 2), "out of memory");
    assert_int_equal(numbers.items[0], 7);
}

static void a_read_stops_at_the_end_of_memory(void **state)
{
    struct memory_buffer buffer = memory_buffer(0x1000, "abcdef", 6);
    char copy[8];
    assert_int_equal(buffer.memory.read(&buffer.memory, 0x1004, copy, sizeof(copy)), 2);
    assert_memory_equal(copy, "ef", 2);
    assert_false(memory_read(&buffer.memory, 0xfff, copy, 2));
    assert_false(memory_read(&buffer.memory, UINT64_MAX, copy, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_dense_and_keys_stay_put),
        cmocka_unit_test(equal_strings_get_one_copy),
        cmocka_unit_test(text_becomes_valid_and_then_harmless),
        cmocka_unit_test(an_error_keeps_its_kind_as_it_gains_words),
        cmocka_unit_test(the_first_error_is_kept),
        cmocka_unit_test(a_vector_refuses_a_size_that_overflows),
        cmocka_unit_test(a_read_stops_at_the_end_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
