#include "profiles.h"

#include "memattach/analysis/rows.h"
#include "memattach/model/source.h"

#define RACK "/srv/app/vendor/bundle/ruby/3.1.0/gems/rack-3.0.8/lib/rack/utils.rb"

static void paths_are_shortened_and_owned(void **state)
{
    static const struct {
        const char *path, *short_path, *owner;
    } cases[] = {
        {"/srv/app/lib/a.rb", "lib/a.rb", "(application)"},
        {"./config.ru", "config.ru", "(application)"},
        {"/srv/application/a.rb", "/srv/application/a.rb", "(application)"},
        {"/srv/app/gems/billing/lib/a.rb", "gems/billing/lib/a.rb", "(application)"},
        {"/srv/app/bin/import", "bin/import", "(application)"},
        {RACK, "rack-3.0.8/lib/rack/utils.rb", "rack"},
        {"/u/.rvm/gems/ruby-3.1.2/gems/aws-sdk-s3-1.9.0/a.rb", "aws-sdk-s3-1.9.0/a.rb",
         "aws-sdk-s3"},
        {"/g/gems/http-2-0.11.0/a.rb", "http-2-0.11.0/a.rb", "http-2"},
        {"/g/gems/grpc-1.5.0-x86_64-linux/a.rb", "grpc-1.5.0-x86_64-linux/a.rb", "grpc"},
        {"/g/bundler/gems/my-fork-abc123def456/a.rb", "my-fork-abc123def456/a.rb", "my-fork"},
        {"/usr/lib/ruby/vendor_ruby/tilt/erb.rb", "vendor_ruby/tilt/erb.rb", "tilt"},
        {"/o/lib/ruby/site_ruby/3.4.0/bundler.rb", "site_ruby/3.4.0/bundler.rb", "bundler"},
        {"/usr/lib/ruby/3.1.0/set.rb", "ruby/3.1.0/set.rb", "(ruby)"},
        {"/u/installs/ruby/3.3.0/lib/ruby/3.3.0/erb.rb", "ruby/3.3.0/erb.rb", "(ruby)"},
        {"/usr/share/ruby/set.rb", "ruby/set.rb", "(ruby)"},
        {"<internal:kernel>", "<internal:kernel>", "(ruby)"},
        {"/usr/bin/puma", "/usr/bin/puma", "(other)"},
        {"/g/specifications/a-1.0.gemspec", "/g/specifications/a-1.0.gemspec", "(other)"},
        {"(none)", "(none)", "(other)"},
        {"", "", "(application)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct source source = source_of(cases[i].path, "/srv/app");
        AUTO_FREE char *owner = strndup(source.owner, (size_t)source.owner_length);
        assert_string_equal(source.short_path, cases[i].short_path);
        assert_string_equal(owner, cases[i].owner);
    }
    assert_string_equal(source_of("/a/b.rb", "/").short_path, "/a/b.rb");
    assert_int_equal(source_of("/gems/x-1.0/lib/b.rb", "/gems/x-1.0").origin, SOURCE_APPLICATION);
}

static int make_profile(void **state)
{
    struct profile *profile = *state = new_profile(7, 100, 10);
    add_site(profile, RACK, 5, "String", counts_of(1000, 10));
    add_stack(profile, "Importer#run", "/srv/app/lib/importer.rb", 3, counts_of(750, 0));
    add_stack(profile, "Cart#total", "/srv/app/lib/cart.rb", 9, counts_of(250, 10));
    add_site(profile, "/srv/app/lib/cart.rb", 2, "String", counts_of(30, 30));
    add_site(profile, "/srv/app/lib/cart.rb", 4, "Hash", counts_of(200, 0));
    return 0;
}

static int destroy_profile(void **state)
{
    profile_release((struct profile **)state);
    return 0;
}

static void expect_rows(void **state, const char *focus, const char *ignore, enum rows_grouping by,
                        enum rows_order order, const char *expected)
{
    AUTO(selection_deinit) struct selection selection = {0};
    AUTO(rows_deinit) struct rows rows = {0};
    must(selection_init(&selection, *state, focus, ignore));
    must(rows_init(&rows, &selection, by, order));
    char text[1024] = "", *end = text;
    VEC_EACH (row, &rows.list) {
        end += sprintf(end, "%s%s=%s%ju", end > text ? " " : "", row->name,
                       row->estimated ? "~" : "", counts_weight(&row->counts, order));
        if (row->caller)
            end += sprintf(end, "<%s@%.2f", row->caller->method, row->caller_share);
    }
    assert_string_equal(text, expected);
}

static void groups_and_sorts(void **state)
{
    expect_rows(state, NULL, NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "String=1030 Hash=200");
    expect_rows(state, NULL, NULL, ROWS_BY_GEM, ROWS_MOST_LIVE, "(application)=30 rack=10");
    expect_rows(state, NULL, NULL, ROWS_BY_FILE, ROWS_MOST_BYTES,
                "lib/cart.rb=1200 rack-3.0.8/lib/rack/utils.rb=400");
    expect_rows(state, NULL, "Hash", ROWS_BY_STACK, ROWS_MOST_ALLOCATED,
                "rack-3.0.8/lib/rack/utils.rb:5=~750 rack-3.0.8/lib/rack/utils.rb:5=~250 "
                "lib/cart.rb:2=30");
}

static void the_caller_is_the_heaviest_in_the_order(void **state)
{
    expect_rows(state, "utils", NULL, ROWS_BY_SITE, ROWS_MOST_ALLOCATED,
                "rack-3.0.8/lib/rack/utils.rb:5=1000<Importer#run@0.75");
    expect_rows(state, "utils", NULL, ROWS_BY_SITE, ROWS_MOST_LIVE,
                "rack-3.0.8/lib/rack/utils.rb:5=10<Cart#total@1.00");
}

static void only_what_stacks_decide_is_an_estimate(void **state)
{
    expect_rows(state, "^Hash$", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "Hash=200");
    expect_rows(state, "^lib/cart.rb:2$", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "String=30");
    expect_rows(state, "Importer#run", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "String=~750");
    expect_rows(state, NULL, "Importer#run", ROWS_BY_CLASS, ROWS_MOST_ALLOCATED,
                "String=~280 Hash=200");
    expect_rows(state, "String", "cart", ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "String=~750");
    expect_rows(state, "nothing", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "");
    ((struct profile *)*state)->stack_rate = 1;
    expect_rows(state, "Importer#run", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "String=750");
    ((struct profile *)*state)->sample_rate = 10;
    expect_rows(state, "Hash", NULL, ROWS_BY_CLASS, ROWS_MOST_ALLOCATED, "Hash=~200");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_shortened_and_owned),
        cmocka_unit_test_setup_teardown(groups_and_sorts, make_profile, destroy_profile),
        cmocka_unit_test_setup_teardown(the_caller_is_the_heaviest_in_the_order, make_profile,
                                        destroy_profile),
        cmocka_unit_test_setup_teardown(only_what_stacks_decide_is_an_estimate, make_profile,
                                        destroy_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
