#include "unit.h"

#include "memattach/os/elf/demangle.h"

#include <stdio.h>
#include <string.h>

static void names_are_spelled_as_in_the_source(void **state)
{
    static const char *const names[][2] = {
        {"_ZN4grpc5Arena6CreateEm", "grpc::Arena::Create"},
        {"_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE", "alloc::raw_vec::finish_grow"},
        {"xmlNewNode", "xmlNewNode"},
        {"_Zrubbish", "_Zrubbish"},
    };
    struct demangled buffer;
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        assert_string_equal(demangle(names[i][0], &buffer), names[i][1]);
}

/* Each argument is a pair of the one before, so the whole would have billions of characters. */
static void a_name_that_explodes_is_cut(void **state)
{
    char name[1024] = "_Z1fI1pIiiE";
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
        (void)sprintf(strchr(name, '\0'), "S0_IS%c_S%c_E", *digit, *digit);
    (void)sprintf(strchr(name, '\0'), "Evv");
    struct demangled buffer;
    assert_int_equal(strlen(demangle(name, &buffer)), DEMANGLED_LIMIT - 1);
    assert_memory_equal(buffer.text, "f<p<int, int>, p<p<", strlen("f<p<int, int>, p<p<"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_spelled_as_in_the_source),
        cmocka_unit_test(a_name_that_explodes_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
