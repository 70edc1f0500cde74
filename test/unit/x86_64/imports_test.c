#include "code/emit.h"
#include "importing.h"

enum {
    CALL_ACROSS_PAGES = CALL_PORT,
    CALL_JUMPS,
    CALL_GUARDED,
};

static void write_wrapper(struct injection *injection)
{
    struct x86_code code = {injection->code, 0, PAGE_BYTES, journal_code(&injection->journal)};
    x86_emit_count_down(&code, journal_data(&injection->journal) + CALLS_AT);
    x86_emit_jump_to_register(&code, R11);
    injection->code_used = code.size;
}

static pid_t serve_port(int order, void *library, pid_t parent)
{
    if (order == CALL_ACROSS_PAGES)
        return ((pid_t(*)(void))dlsym(library, "call_across_pages"))();
    if (order == CALL_GUARDED) {
        int (*guarded_seven)(long) = dlsym(resident, "guarded_seven");
        int (*signed_seven)(long) = dlsym(resident, "signed_seven");
        return guarded_seven(1) == 7 && !guarded_seven(0) && signed_seven(1) == 7 &&
                       !signed_seven(0)
                   ? parent
                   : 0;
    }
    int (*padded_seven)(int) = dlsym(resident, "padded_seven");
    int (*packed_seven)(int) = dlsym(resident, "packed_seven");
    return padded_seven(1) == 7 && packed_seven(1) == 7 ? parent : 0;
}

static void calls_across_two_pages_are_hooked(void **state)
{
    ask(LOAD_EAGER);
    attach(state, "getppid", 0);
    ask(CALL_ACROSS_PAGES);
    assert_int_equal(calls_seen(), 3);
    assert_int_equal(imports_facts(child.imports).missed_slots, 0);
    detach();
    ask(CALL_ACROSS_PAGES);
}

static void a_function_without_an_unwind_entry_is_hooked(void **state)
{
    attach(state, "padded_seven", (uintptr_t)dlsym(resident, "padded_seven"));
    ask(CALL_JUMPS);
    assert_int_equal(calls_seen(), 1);
    detach();
    ask(CALL_JUMPS);
}

/* Only a near jump is short enough. */
static void a_hook_spares_the_unnamed_function_that_follows(void **state)
{
    attach(state, "packed_seven", (uintptr_t)dlsym(resident, "packed_seven"));
    ask(CALL_JUMPS);
    assert_int_equal(calls_seen(), *state == stdout);
    assert_int_equal(imports_facts(child.imports).missed_entries, *state != stdout);
    detach();
}

static int guarded_calls_seen(void **state, const char *name, bool ignores_null)
{
    child.ignores_null = ignores_null;
    attach(state, name, (uintptr_t)dlsym(resident, name));
    ask(CALL_GUARDED);
    int calls = calls_seen();
    detach();
    ask(CALL_GUARDED);
    return calls;
}

static void null_passes_a_hook_that_ignores_it_unless_flags_are_in_use(void **state)
{
    assert_int_equal(guarded_calls_seen(state, "guarded_seven", true), 1);
    assert_int_equal(guarded_calls_seen(state, "guarded_seven", false), 2);
    assert_int_equal(guarded_calls_seen(state, "signed_seven", true), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTS_FOR_EVERY_PORT,
        NEAR_AND_FAR(calls_across_two_pages_are_hooked),
        NEAR_AND_FAR(a_function_without_an_unwind_entry_is_hooked),
        NEAR_AND_FAR(null_passes_a_hook_that_ignores_it_unless_flags_are_in_use),
        NEAR_AND_FAR(a_hook_spares_the_unnamed_function_that_follows),
    };
    return cmocka_run_group_tests(tests, load_resident, NULL);
}
