/* On fixtures/allocator, whose labels say what is to be found where. */
#include "allocator_fixture.h"

/* As if it had been built that way. */
static void overwrite(uint64_t address, const char *bytes)
{
    memcpy(fixture.bytes + (address - BASE), bytes, strlen(bytes));
    must(find_ruby());
}

/* Moves the library so that the labelled instruction lies across two pages. */
static void split_pages_in(const char *label)
{
    assert_int_equal(at(label) % 8, 6);
    fixture.shift += PAGE_BYTES - (at(label) + 2) % PAGE_BYTES;
    must(find_ruby());
    ruby_sites_deinit(&fixture.sites);
}

/* The hook that runs just before the labelled instruction. */
static const struct hook *hook_at(const char *label)
{
    VEC_EACH (hook, &fixture.sites.hooks->hooks) {
        const struct x86_instruction *moved = hook->detour.moved;
        size_t before = hook->detour.hook_at;
        if ((before ? x86_end(&moved[before - 1]) : moved->address) == at(label))
            return hook;
    }
    return NULL;
}

static void assert_hook(const char *label, enum hook_kind kind, enum x86_register object)
{
    assert_non_null(hook_at(label));
    assert_int_equal(hook_at(label)->kind, kind);
    assert_int_equal(hook_at(label)->object, object);
}

static void an_image_has_symbols_imports_and_function_bounds(void **state)
{
    const struct image *image = &fixture.ruby.image;
    struct range function;
    assert_string_equal(fixture.ruby.version, "2.7.0");
    assert_true(image_function(image, at("at_sweep"), &function));
    assert_int_equal(function.start, at("sweep"));
    assert_int_equal(function.end, at("recycle"));
    assert_false(image_function(image, at("ruby_version"), &function));
    assert_int_equal(image_symbol(image, "abort"), 0);
    assert_int_equal(image->imports.count, 1);
    assert_string_equal(image_import_at(image, image->imports.items[0].slot), "abort");
    assert_null(image_bytes(image, at("sweep"), sizeof(fixture.bytes)));
}

static void slow_paths_are_found_through_cold_code(void **state)
{
    must(find_sites(false));
    assert_int_equal(fixture.sites.hooks->slow_paths.count, 3);
    assert_true(addresses_have(&fixture.sites.hooks->slow_paths, at("slow_path_in_cold_code")));
    assert_true(addresses_have(&fixture.sites.hooks->slow_paths, at("slow_path_in_one_piece")));
    assert_int_equal(fixture.sites.hooks->slow_calls.count, 6);
}

static void only_a_fast_path_that_is_not_understood_is_forced(void **state)
{
    must(find_sites(false));
    assert_int_equal(fixture.sites.hooks->guards.count, 4);
    assert_true(guard_at("at_joined_guard")->forced);
    assert_true(guard_at("at_plain_guard")->slow_if_taken);
    assert_false(guard_at("at_plain_guard")->forced);
    assert_false(guard_at("at_tight_guard")->slow_if_taken);
    assert_true(guard_at("at_tight_guard")->forced);
    assert_hook("at_allocation", HOOK_ALLOCATION, RCX);
    assert_string_equal(fixture.sites.style, "mixed");
}

static void a_split_guard_and_a_call_that_writes_the_header_are_understood(void **state)
{
    must(find_sites(false));
    assert_false(guard_at("at_split_guard")->forced);
    assert_hook("at_initialised", HOOK_ALLOCATION, RAX);
}

static void the_slow_path_can_be_asked_for(void **state)
{
    must(find_sites(true));
    assert_null(hook_at("at_allocation"));
    assert_string_equal(fixture.sites.style, "forced slow path");
}

static void frees_are_told_from_what_looks_like_them(void **state)
{
    must(find_sites(true));
    assert_hook("at_sweep", HOOK_FREE, R12);
    assert_hook("at_recycle", HOOK_FREE, RDI);
    assert_hook("at_undone_move", HOOK_UNDONE_MOVE, R13);
    assert_null(hook_at("at_new_page"));
    assert_null(hook_at("at_other_list"));
    assert_hook("at_short_free", HOOK_FREE, RBX);
    assert_null(hook_at("at_short_new_page"));
    assert_int_equal(fixture.sites.hooks->hooks.count, 5);
    assert_false(hook_at("at_sweep")->detour.keep_flags);
    assert_true(hook_at("at_recycle")->detour.keep_flags);
}

static void a_leaf_function_spares_only_the_registers_that_it_changes(void **state)
{
    must(find_sites(true));
    assert_int_equal(hook_at("at_sweep")->detour.spare, 0);
    assert_int_equal(hook_at("at_short_free")->detour.spare, REGISTER_BIT(R11));
}

static void a_free_across_two_pages_is_hooked_from_earlier_instructions(void **state)
{
    split_pages_in("at_sweep");
    must(find_sites(true));
    assert_hook("at_sweep", HOOK_FREE, R12);
    assert_true(is_on_one_page(hook_at("at_sweep")->detour.moved[0].address, X86_JUMP_SIZE));
}

static void a_jump_never_overwrites_where_a_switch_lands(void **state)
{
    must(find_sites(true));
    assert_hook("at_case", HOOK_FREE, RDI);
    split_pages_in("at_case");
    assert_error(find_sites(true), "no space for a jump");
}

static void a_slow_path_is_hooked_at_its_entry_if_a_call_lies_across_two_pages(void **state)
{
    split_pages_in("at_slow_call");
    must(find_sites(true));
    assert_hook("slow_path_in_one_piece", HOOK_SLOW_PATH, RAX);
    assert_null(hook_at("slow_path_in_cold_code"));
    VEC_EACH (call, &fixture.sites.hooks->slow_calls)
        assert_int_equal(redirects_call(fixture.sites.hooks, call),
                         call->address != at("at_slow_call"));
}

static void an_allocator_with_unknown_guards_is_refused(void **state)
{
    overwrite(at("at_plain_guard"), "\x70"); /* jo */
    overwrite(at("at_tight_guard"), "\x70");
    assert_error(find_sites(false), "would miss objects");
}

static void a_library_without_the_allocator_is_refused(void **state)
{
    overwrite(at("ruby_version") + sizeof("2.7.0"), "O");
    assert_error(find_sites(false), "slow paths were not found");
}

static void an_unknown_version_is_refused(void **state)
{
    overwrite(at("ruby_version"), "4.1");
    assert_error(ruby_choose_layout(&fixture.ruby), "newer memattach");
    overwrite(at("ruby_version"), "2.4");
    assert_error(ruby_choose_layout(&fixture.ruby), "Upgrade Ruby");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_image_has_symbols_imports_and_function_bounds),
        TEST(slow_paths_are_found_through_cold_code),
        TEST(only_a_fast_path_that_is_not_understood_is_forced),
        TEST(a_split_guard_and_a_call_that_writes_the_header_are_understood),
        TEST(the_slow_path_can_be_asked_for),
        TEST(frees_are_told_from_what_looks_like_them),
        TEST(a_leaf_function_spares_only_the_registers_that_it_changes),
        TEST(a_free_across_two_pages_is_hooked_from_earlier_instructions),
        TEST(a_jump_never_overwrites_where_a_switch_lands),
        TEST(a_slow_path_is_hooked_at_its_entry_if_a_call_lies_across_two_pages),
        TEST(an_allocator_with_unknown_guards_is_refused),
        TEST(a_library_without_the_allocator_is_refused),
        TEST(an_unknown_version_is_refused),
        TEST(the_vm_is_found_through_its_getters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
