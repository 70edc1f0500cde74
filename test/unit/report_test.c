#include "profiles.h"

#include "memattach/base/text.h"
#include "memattach/model/profile_file.h"
#include "memattach/render/render.h"
#include "memattach/report/width.h"

#define CAPTURE(call)                                                                              \
    ({                                                                                             \
        char *captured = NULL;                                                                     \
        size_t captured_size;                                                                      \
        FILE *file = open_memstream(&captured, &captured_size);                                    \
        must(call);                                                                                \
        assert_int_equal(fclose(file), 0);                                                         \
        captured;                                                                                  \
    })

static void figures_are_short(void **state)
{
    assert_string_equal(figure_count(0).text, "0");
    assert_string_equal(figure_count(1234567).text, "1,234,567");
    assert_string_equal(figure_bytes(999).text, "999 B");
    assert_string_equal(figure_bytes(1048575).text, "1.0 MiB");
    assert_string_equal(figure_seconds(0.0021).text, "2.1 ms");
    assert_string_equal(figure_seconds(605).text, "10m 05s");
    assert_string_equal(figure_share(0.999).text, "99%");
    assert_string_equal(figure_change(3072, 0, figure_bytes).text, "-3.0 KiB");
}

static void names_lose_their_middle(void **state)
{
    assert_int_equal(text_width("a日本é"), 6);
    AUTO_FREE char *path = text_fit("rack-3.0.8/lib/rack/multipart/parser.rb:12", 28);
    assert_string_equal(path, "rack-3.0.8/.../parser.rb:12");
    AUTO_FREE char *class_name = text_fit("Psych::Nodes::Scalar", 19);
    assert_string_equal(class_name, "Psych::...::Scalar");
    AUTO_FREE char *wide = text_fit("日本語日本語日本語", 10);
    assert_string_equal(wide, "日...本語");
}

static const char *random_name(unsigned *seed, char *name)
{
    static const char *const pieces[] = {"a",  "/",    "日本語", "😀",  "e\xcc\x81", "\033[2J",
                                         "\n", "\xff", " ",      "::", "\"",        "long_name"};
    char *end = name;
    *end = '\0';
    for (int count = rand_r(seed) % 60; count > 0; count--)
        end = stpcpy(end, pieces[(size_t)rand_r(seed) % COUNT_OF(pieces)]);
    return name;
}

static struct profile *random_profile(unsigned *seed, int sites)
{
    char first[1024], second[1024];
    struct profile *profile = new_profile(7, 100, 10);
    must(profile_text(profile, random_name(seed, first), &profile->command));
    must(profile_warn(profile, "odd", "%s", random_name(seed, first)));
    for (int i = 0; i < sites; i++) {
        uint64_t count = (uint64_t)rand_r(seed) << rand_r(seed) % 16;
        struct profile_counts counts = counts_of(count, count / 3);
        counts.peak_bytes = counts.live_by_age[2] = count / 5;
        add_site(profile, random_name(seed, first), (uint32_t)rand_r(seed),
                 random_name(seed, second), counts);
        add_stack(profile, random_name(seed, first), random_name(seed, second), 1, counts);
    }
    return profile;
}

static int check_lines(char *text, int width)
{
    int lines = 0;
    assert_null(strchr(text, '\033'));
    for (char *line; (line = strsep(&text, "\n")) && text; lines++)
        assert_in_range(text_width(line), 0, width);
    return lines;
}

static void text_fits_the_page(void **state)
{
    for (unsigned round = 0, seed = 1; round < 120; round++) {
        AUTO(profile_release) struct profile *profile = random_profile(&seed, 6);
        AUTO(profile_release) struct profile *other = random_profile(&seed, 2);
        struct report_options options = {.by = round % (ROWS_BY_DEFAULT + 1)};
        AUTO_FREE char *text = CAPTURE(render_profile(file, profile, &options));
        assert_true(check_lines(text, PAGE_WIDTH) > 8);
        AUTO(diff_view_deinit) struct diff_view view = {0};
        assert_null(diff_view_init(&view, other, profile, &options, true, 0.1));
        AUTO_FREE char *diff = CAPTURE(render_profile_diff(file, &view));
        assert_true(check_lines(diff, PAGE_WIDTH) > 8);
    }
}

static void add_sample(struct block *root)
{
    add_block(add_container(root, BLOCK_SUMMARY), BLOCK_HEADLINE, "Two\033[2J");
    add_block(only_in(root, IN_HTML), BLOCK_FOOTNOTE, "Only for a browser");
    struct block *table = add_block(add_container(root, BLOCK_TABS), BLOCK_TABLE, "Holders");
    for (size_t i = 0, end = table_limit(table, 1, 2); i < end; i++) {
        table_row(table, true);
        cell_bytes(table, "Size", 2048 << i);
        cell_count(table, "Rank", i);
        column_only_in(table, IN_HTML);
        cell_text(table, "Path", COLUMN_PATH, "%060d -> %040zu", 0, i);
    }
}

static void each_medium_shows_its_part_of_a_document(void **state)
{
    AUTO(document_deinit) struct document for_text = {0};
    AUTO(document_deinit) struct document for_html = {0};
    add_sample(document_init(&for_text, REPORT_TEXT));
    add_sample(document_init(&for_html, REPORT_HTML));
    AUTO_FREE char *text = CAPTURE(render_document(file, &for_text, false));
    AUTO_FREE char *expected = text_format("Two\\x1B[2J\n\nHolders (1 of 2)\n      Size  Path\n"
                                           "  ~2.0 KiB  %060d\n              -> %040d\n",
                                           0, 0);
    assert_string_equal(text, expected);
    AUTO_FREE char *page = CAPTURE(render_document(file, &for_html, false));
    assert_non_null(strstr(page, "Only for a browser"));
    assert_non_null(strstr(page, "[4096,1,\"000"));
    assert_non_null(strstr(page, "Holders (1 of 2)"));
}

static void json_is_read_back_the_same(void **state)
{
    struct report_options options = {.format = REPORT_JSON};
    for (unsigned round = 0, seed = 2; round < 50; round++) {
        AUTO(profile_release) struct profile *profile = random_profile(&seed, (int)round % 7);
        AUTO(profile_list_deinit) struct profile_list read = {0};
        AUTO_FREE char *saved = CAPTURE(render_profile(file, profile, &options));
        must(profiles_parse(saved, strlen(saved), &read));
        assert_memory_equal(&read.items[0]->totals, &profile->totals, sizeof(profile->totals));
        AUTO_FREE char *again = CAPTURE(render_profile(file, read.items[0], &options));
        assert_string_equal(again, saved);
    }
}

static void json_cut_anywhere_is_called_truncated(void **state)
{
    unsigned seed = 3;
    AUTO(profile_release) struct profile *profile = random_profile(&seed, 1);
    AUTO_FREE char *saved =
        CAPTURE(render_profile(file, profile, &(struct report_options){.format = REPORT_JSON}));
    for (size_t size = 1; size < strlen(saved) - 1; size++) {
        AUTO(profile_list_deinit) struct profile_list read = {0};
        struct error *error = profiles_parse(saved, size, &read);
        if (!error || !strstr(error->message, "truncated"))
            fail_msg("at %zu bytes: %s", size, error ? error->message : "no error");
        error_destroy(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_short),
        cmocka_unit_test(names_lose_their_middle),
        cmocka_unit_test(text_fits_the_page),
        cmocka_unit_test(each_medium_shows_its_part_of_a_document),
        cmocka_unit_test(json_is_read_back_the_same),
        cmocka_unit_test(json_cut_anywhere_is_called_truncated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
