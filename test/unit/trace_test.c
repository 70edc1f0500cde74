#include "memattach/model/trace.h"
#include "unit.h"

static const char *name_of(struct endpoints *endpoints, const char *line)
{
    struct endpoint *endpoint = NULL;
    must(endpoints_find_route(endpoints, line, strlen(line), true, &endpoint));
    return endpoint->name;
}

static void ids_are_taken_out_of_paths(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GET /", "GET /"},
        {"GET ", "GET "},
        {"OPTIONS *", "OPTIONS *"},
        {"GET /1/2/3/4/5/6", "GET /:id/:id/:id/:id/:id/:id"},
        {"PUT /v2/orders/42/lines/", "PUT /v2/orders/:id/lines/"},
        {"GET /posts/42-a-title.json", "GET /posts/:id.json"},
        {"GET /users/123e4567-e89b-12d3-a456-426614174000", "GET /users/:id"},
        {"GET /reset/Zx9kQ_mmmmmmmmmmmmmmmmmm", "GET /reset/:id"},
        {"GET /oauth2/2fa/accessed/deadbeef", "GET /oauth2/2fa/accessed/deadbeef"},
        {"GET /\xff//x", "GET /\\xFF//x"},
    };
    AUTO(endpoints_deinit) struct endpoints endpoints = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(name_of(&endpoints, cases[i][0]), cases[i][1]);
}

static const char *letters(unsigned number)
{
    static char line[32];
    (void)snprintf(line, sizeof(line), "GET /%c%c/%c%c/%c%c", 'g' + number % 10,
                   'g' + number / 10 % 10, 'g' + number / 100 % 10, 'g' + number / 1000 % 10,
                   'g' + number / 10000 % 10, 'g' + number / 100000 % 10);
    return line;
}

static void endless_names_become_one_and_earlier_ones_stay(void **state)
{
    (void)state;
    AUTO(endpoints_deinit) struct endpoints endpoints = {0};
    char line[32];
    for (int i = 0; i < 1000; i++) {
        (void)snprintf(line, sizeof(line), "GET /tags/tag%d/feed", i);
        assert_string_equal(name_of(&endpoints, line), i < 100 ? line : "GET /tags/*/feed");
    }
    assert_string_equal(name_of(&endpoints, "GET /tags/tag7/feed"), "GET /tags/tag7/feed");
}

static void the_table_is_bounded(void **state)
{
    (void)state;
    AUTO(endpoints_deinit) struct endpoints endpoints = {0};
    for (unsigned i = 0; i < 100000; i++)
        name_of(&endpoints, letters(i));
    assert_in_range(endpoints.list.count, 20000, 20001);
    assert_string_equal(name_of(&endpoints, "POST /new"), "(other)");
    assert_string_equal(name_of(&endpoints, letters(0)), "GET /gg/gg/gg");
}

static void the_tracers_fit_the_agent_and_each_function_has_one(void **state)
{
    (void)state;
    AUTO(intern_deinit) struct intern_table names = {0};
    uint32_t count = 0, id = 0;
    EACH_TRACER (tracer) {
        assert_in_range(tracer_meter(tracer + 1), 1, METER_LIMIT);
        for (const struct traced_function *each = tracer->functions; each->name; each++) {
            must(intern(&names, each->name, strlen(each->name), &id));
            assert_int_equal(id, count++);
        }
    }
    assert_in_range(count, 1, TRACER_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_taken_out_of_paths),
        cmocka_unit_test(endless_names_become_one_and_earlier_ones_stay),
        cmocka_unit_test(the_table_is_bounded),
        cmocka_unit_test(the_tracers_fit_the_agent_and_each_function_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
