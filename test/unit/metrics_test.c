#include "memattach/base/scope.h"
#include "memattach/serve/metrics.h"
#include "unit.h"

#include <string.h>

static char *metrics_of(struct watched_status process)
{
    struct watch_status status = {.processes = {.items = &process, .count = 1}};
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    must(metrics_write(file, &status));
    assert_int_equal(fclose(file), 0);
    return text;
}

static void a_label_cannot_end_its_value_or_its_line(void **state)
{
    AUTO_FREE char *text =
        metrics_of((struct watched_status){.pid = 7, .cgroup = "/a\"} 1\nb\\\xFF\033"});
    assert_non_null(strstr(text, ",cgroup=\"/a\\\"} 1\\\\x0Ab\\\\\\\\xFF\\\\x1B\"} 1\n"));
}

static void a_program_has_no_arguments(void **state)
{
    static const char *const cases[][2] = {
        {"/usr/bin/ruby app.rb hunter2", "ruby"},
        {"puma: cluster worker 0: 12 [shop]", "puma"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct watched_status process = {.pid = 7};
        char wanted[64];
        (void)snprintf(process.command, sizeof(process.command), "%s", cases[i][0]);
        (void)snprintf(wanted, sizeof(wanted), "{pid=\"7\",program=\"%s\",", cases[i][1]);
        AUTO_FREE char *text = metrics_of(process);
        assert_non_null(strstr(text, wanted));
    }
}

static void only_what_is_known_has_a_series(void **state)
{
    AUTO_FREE char *bare = metrics_of((struct watched_status){.pid = 7});
    assert_null(strstr(bare, "limit_bytes{"));
    assert_null(strstr(bare, "part="));
    AUTO_FREE char *text = metrics_of((struct watched_status){
        .pid = 7,
        .cgroup_limit_bytes = 900,
        .cgroup_used_bytes = 600,
        .memory = {.rss_bytes = 500, .heap_page_bytes = 200, .heap_known = true}});
    assert_non_null(strstr(text, "\nmemattach_cgroup_limit_bytes{pid=\"7\"} 900\n"));
    assert_non_null(strstr(text, "\nmemattach_cgroup_used_bytes{pid=\"7\"} 600\n"));
    assert_non_null(strstr(text, "{pid=\"7\",part=\"other\"} 300\n"));
    assert_null(strstr(text, "part=\"malloc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_cannot_end_its_value_or_its_line),
        cmocka_unit_test(a_program_has_no_arguments),
        cmocka_unit_test(only_what_is_known_has_a_series),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
