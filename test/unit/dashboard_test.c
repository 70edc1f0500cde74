#include "memattach/model/merge.h"
#include "memattach/model/native.h"
#include "memattach/render/dashboard.h"
#include "memattach/report/width.h"
#include "profiles.h"

static const struct report_options usual = {.by = ROWS_BY_DEFAULT};

static struct dashboard *new_dashboard(void)
{
    struct dashboard *dashboard;
    must(dashboard_create(&dashboard, &usual));
    return dashboard;
}

static enum action type(struct dashboard *dashboard, const char *keys)
{
    enum action action = ACTION_NOTHING;
    for (; *keys; keys++)
        must(dashboard_press(dashboard, *keys, &action));
    return action;
}

/* A line of an ASCII screen of 80 by 8, which has no charts, with single spaces between words. */
static const char *line_of(struct dashboard *dashboard, int y)
{
    static char line[81];
    AUTO(canvas_deinit) struct canvas canvas = {.width = 80, .height = 8};
    must(dashboard_draw(dashboard, &canvas));
    memset(line, ' ', 80);
    VEC_EACH (span, &canvas.spans)
        if (span->y == y)
            memcpy(line + span->x, span->text, strlen(span->text));
    size_t length = 0;
    for (size_t i = 0; i < 80; i++)
        if (line[i] != ' ' || (length && line[length - 1] != ' '))
            line[length++] = line[i];
    line[length - (length && line[length - 1] == ' ')] = '\0';
    return line;
}

static struct profile_counts surviving(uint64_t allocated, uint64_t live)
{
    struct profile_counts counts = counts_of(allocated, live);
    counts.live_by_age[0] = 0;
    counts.live_by_age[3] = live;
    return counts;
}

static void rates_are_since_the_last_profile_also_across_intervals(void **state)
{
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    struct profile *before = new_profile(7, 100, 8), *now = new_profile(7, 100, 10);
    struct profile *next_interval = new_profile(7, 110.5, 0.5);
    add_site(before, "/srv/app/a.rb", 1, "String", counts_of(1000, 1));
    add_site(now, "/srv/app/b.rb", 2, "Hash", counts_of(50, 50));
    add_site(now, "/srv/app/a.rb", 1, "String", counts_of(7000, 3));
    add_site(next_interval, "/srv/app/a.rb", 1, "String", counts_of(200, 3));
    must(dashboard_feed(dashboard, before, 8));
    must(dashboard_feed(dashboard, now, 10));
    assert_non_null(strstr(line_of(dashboard, 1), "Objects/s 3,025"));
    assert_string_equal(line_of(dashboard, 2), "7,050 allocated, 53 live (2.1 KiB) row 1 of 2");
    assert_string_equal(line_of(dashboard, 4), "> 3,000 7,000 3 120 B ________ String a.rb:1");
    assert_string_equal(line_of(dashboard, 5), "25 50 50 2.0 KiB ________ Hash b.rb:2");
    must(dashboard_feed(dashboard, next_interval, 11));
    assert_string_equal(line_of(dashboard, 4), "> 400 200 3 120 B ________ String a.rb:1");
}

static void a_line_has_one_rate_over_its_contexts(void **state)
{
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    struct profile *profile = new_profile(7, 100, 1);
    add_site(profile, "/srv/app/a.rb", 1, "String", counts_of(30, 0));
    add_site(profile, "/srv/app/a.rb", 1, "String", counts_of(500, 0));
    must(profile_text(profile, "MailJob", &profile->sites.items[1].context));
    must(dashboard_feed(dashboard, profile, 1));
    assert_string_equal(line_of(dashboard, 4), "> 530 530 0 0 B __ String a.rb:1");
    type(dashboard, "cf");
    assert_string_equal(line_of(dashboard, 4), "> 500 500 0 0 B __ String a.rb:1");
}

static void a_leak_tops_the_trend_above_a_full_cache_and_old_garbage(void **state)
{
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    for (uint64_t second = 1; second < 4096; second++) {
        struct profile *profile = new_profile(7, 100, (double)second);
        uint64_t cached = MIN(second * 100, 50000);
        add_site(profile, "/srv/app/a.rb", 1, "Cached", surviving(second * 100, cached));
        add_site(profile, "/srv/app/a.rb", 2, "Aged", surviving(second * 900, second % 50 * 900));
        add_site(profile, "/srv/app/a.rb", 3, "Leaked", surviving(second, second));
        must(dashboard_feed(dashboard, profile, (double)second));
    }
    type(dashboard, "t");
    assert_non_null(strstr(line_of(dashboard, 4), " _..:::== Leaked"));
    assert_non_null(strstr(line_of(dashboard, 5), " _======= Cached"));
    assert_non_null(strstr(line_of(dashboard, 6), " ________ Aged"));
}

static struct profile *shop(uint64_t carts)
{
    struct profile *profile = new_profile(7, 100, (double)carts);
    add_site(profile, "/srv/app/cart.rb", 1, "Cart", counts_of(carts, 0));
    add_site(profile, "/srv/app/cart.rb", 2, "String", counts_of(20, 0));
    add_stack(profile, "Cart#total", "/srv/app/shop.rb", 9, counts_of(15, 0));
    add_site(profile, "/srv/app/user.rb", 3, "String", counts_of(30, 0));
    return profile;
}

static void the_filter_comes_before_the_grouping(void **state)
{
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    must(dashboard_feed(dashboard, shop(1), 1));
    type(dashboard, "g");
    assert_string_equal(line_of(dashboard, 4), "> 50 50 0 0 B __ String");
    assert_int_equal(type(dashboard, "/CART.rb:(2|q)\n"), ACTION_NOTHING);
    assert_string_equal(line_of(dashboard, 4), "> 20 20 0 0 B __ String");
    assert_string_equal(line_of(dashboard, 5), "");
    type(dashboard, "\033/!string\n");
    assert_string_equal(line_of(dashboard, 4), "> 1 1 0 0 B __ Cart");
    type(dashboard, "\033/(");
    assert_string_equal(line_of(dashboard, 4), "Nothing matches.");
}

static void the_cursor_stays_on_its_row_and_opens_its_stacks(void **state)
{
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    must(dashboard_feed(dashboard, shop(1), 1));
    type(dashboard, "j");
    must(dashboard_feed(dashboard, shop(99), 99));
    assert_int_equal(*line_of(dashboard, 6), '>');
    assert_int_equal(type(dashboard, "\n"), ACTION_STACKS);
    must(dashboard_open_stacks(dashboard, shop(99)));
    assert_string_equal(line_of(dashboard, 1),
                        "2 stacks at 99.0 s, by allocated: String at cart.rb:2");
    assert_string_equal(line_of(dashboard, 4), "75%: ~15 allocated, 0 live (0 B), 0 survived");
    assert_string_equal(line_of(dashboard, 6), "Cart#total shop.rb:9");
}

static struct profile *hostile_sum(unsigned *seed, double seconds)
{
    static const char *const names[] = {
        "\033[2J\033]0;x\a",
        "日本語::クラス::とても長い名前のクラスです",
        "\xff\xfe",
        "%s%n",
        "",
        "a\nb\r\tc",
        "/very/long/path/that/goes/on/and/on/for/a/long/while/and/more.rb"};
    AUTO(profile_list_deinit) struct profile_list parts = {0};
    struct profile *sum;
    for (int pid = 1 + rand_r(seed) % 3; pid; pid--) {
        struct profile *profile = new_profile(pid, 100, seconds);
        for (int site = rand_r(seed) % 30; site; site--) {
            const char *name = names[(size_t)rand_r(seed) % COUNT_OF(names)];
            uint64_t count = UINT64_C(1) << rand_r(seed) % 45;
            add_site(profile, name, (uint32_t)site, name, surviving(count, count / 2));
            add_stack(profile, name, name, 1, surviving(count, count / 2));
        }
        if (rand_r(seed) % 4) {
            must(profile_add_native(profile));
            add_site(profile->native, names[0], 1, names[1], counts_of(9, 5));
            must(profile_describe_native(profile));
        }
        must(profile_text(profile, names[pid], &profile->command));
        must(profile_warn(profile, "odd", "%s and so on, %s", names[0], names[1]));
        must(VEC_PUSH(&profile->timeline,
                      (struct profile_moment){seconds, (uint64_t)rand_r(seed), 1, 1, 1, 1}));
        must(VEC_PUSH(&parts, profile));
    }
    must(profile_merge(&parts, &sum));
    return sum;
}

static void check_canvas(const struct canvas *canvas)
{
    assert_true(canvas->spans.count > 0);
    VEC_EACH (span, &canvas->spans) {
        assert_in_range(span->y, 0, canvas->height - 1);
        assert_in_range(span->x, 0, canvas->width - text_width(span->text));
        for (const uint8_t *at = (uint8_t *)span->text; *at; at++)
            assert_in_range(*at, ' ', canvas->unicode ? 0xf4 : '~');
    }
}

static void any_keys_at_any_size_give_only_text_within_the_edges(void **state)
{
    static const char keys[] = "\n\n\n\t\033\033\033wwsg<?/pofjkncm";
    AUTO(dashboard_release) struct dashboard *dashboard = new_dashboard();
    must(dashboard_feed(dashboard, shop(1), 1));
    for (unsigned round = 2, seed = 1; round < 4000; round++) {
        int key = rand_r(&seed) % 3 ? keys[(size_t)rand_r(&seed) % strlen(keys)]
                                    : 100 + rand_r(&seed) % (PRESS_BACKSPACE - 99);
        enum action action;
        must(dashboard_press(dashboard, key, &action));
        if (action == ACTION_STACKS)
            must(dashboard_open_stacks(dashboard, hostile_sum(&seed, round)));
        if (round % 7 == 0)
            must(dashboard_feed(dashboard, hostile_sum(&seed, round), round));
        AUTO(canvas_deinit)
        struct canvas canvas = {1 + rand_r(&seed) % 150, 1 + rand_r(&seed) % 50, round % 2};
        must(dashboard_draw(dashboard, &canvas));
        check_canvas(&canvas);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_are_since_the_last_profile_also_across_intervals),
        cmocka_unit_test(a_line_has_one_rate_over_its_contexts),
        cmocka_unit_test(a_leak_tops_the_trend_above_a_full_cache_and_old_garbage),
        cmocka_unit_test(the_filter_comes_before_the_grouping),
        cmocka_unit_test(the_cursor_stays_on_its_row_and_opens_its_stacks),
        cmocka_unit_test(any_keys_at_any_size_give_only_text_within_the_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
