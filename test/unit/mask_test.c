#include "memattach/base/mask.h"
#include "unit.h"

#define JWT "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* A | in `given` separates two arguments. */
static const char *command(const char *given)
{
    static char text[256];
    AUTO_FREE char *arguments = malloc(strlen(given)); /* so that a sanitizer sees its end */
    for (size_t i = 0; given[i]; i++)
        arguments[i] = (char)(given[i] == '|' ? '\0' : given[i]);
    mask_command(arguments, strlen(given), text, sizeof(text));
    return text;
}

static const char *path(const char *given)
{
    static char text[256];
    (void)snprintf(text, sizeof(text), "%s", given);
    text[mask_path(text, strlen(text))] = '\0';
    return text;
}

static void secrets_leave_commands(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"ruby|a.rb|--password=two words|in.csv", "ruby a.rb --password=*** in.csv"},
        {"a|--token|x|--api-key|-dash|-v|--clientSecret|y",
         "a --token *** --api-key *** -v --clientSecret ***"},
        {"a|-phunter|-psecret|-p|hunter|-password|x", "a -p*** -p*** -p *** -password ***"},
        {"ruby|-w|bin/a|-phunter", "ruby -w bin/a -p***"},
        {"rake|PGPASSWORD=1234|STRIPE=x|RAILS_ENV=test|N=5",
         "rake PGPASSWORD=*** STRIPE=*** RAILS_ENV=test N=5"},
        {"rake|users:add[bob,hunter]", "rake users:add[***]"},
        {"a|postgres://app:p/w@d@db:5432/shop", "a postgres://***@db:5432/shop"},
        {"a|--redis=redis://:x@cache/0", "a --redis=redis://***@cache/0"},
        {"a|jdbc:mysql://db/shop?p=x&q=y", "a jdbc:mysql://db/shop?***"},
        {"a|https://h/hook/xKqzWvBnMpLrTyUiOs/go", "a https://h/hook/***/go"},
        {"a|scott/tiger@db|bob@example.com|--to=bob%40example.com", "a *** *** --to=***"},
        {"a|-u|bob:hunter|-H|Authorization: Basic aHVu", "a -u *** -H Authorization:***"},
        {"a|" JWT "|wJalrXUtnFEMI/K7MDENG/bPxRfiCY", "a *** ***"},
        {"a|--config={\"password\":\"x y\"}", "a --config={\"***\":\"***\"}"},
        {"ruby|-I|lib|-e|login %q(hunter)|-ne|x|-ey|in", "ruby -I lib -e *** -ne *** -e*** in"},
        {"rails|runner|login :hunter", "rails runner ***"},
        {"sh|-c|ruby a.rb --token hunter", "sh -c ruby a.rb --token ***"},
        /* Titles, and commands that an earlier release saved. */
        {"puma 6.4 (ssl://0.0.0.0:9292?key_pass=x) [shop]",
         "puma 6.4 (ssl://0.0.0.0:9292?***) [shop]"},
        {"ruby a.rb --password two words --fast", "ruby a.rb --password *** --fast"},
        {"ruby -e x = %w[a hunter] -v", "ruby -e ***"},
        {"worker: mailing bob@example.com", "worker: mailing ***"},
        {"worker: login with password hunter", "worker: login with password ***"},
        {"worker: POST 1&token=x", "worker: POST 1&token=***"},
        {"worker[0] GET /in?sid=x", "worker[0] GET /in?***"},
        {"ruby a.rb postgres://app:cut-her", "ruby a.rb postgres://***"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(command(cases[i][0]), cases[i][1]);
        assert_string_equal(command(cases[i][1]), cases[i][1]);
    }
}

static void ordinary_commands_stay(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",
        "puma 5.6.5 (tcp://0.0.0.0:3000,unix:///run/puma.sock) [20260101120000]",
        "puma 6.4.2 (tcp://[::]:3000) [shop]",
        "puma: cluster worker 0: 4100 [shop]",
        "sidekiq 7.2.0 shop [0 of 5 busy]",
        "unicorn worker[3] -c /srv/shop/config/unicorn.rb -E production -D",
        "Passenger RubyApp: /srv/shop/current (production)",
        "resque-2.6.0: Processing mailers since 1798524274 [Auth::ProcessPaymentNotificationJob]",
        "/home/me/.rvm/gems/ruby-3.1.2@shop/bin/rails s -e production -p 3000 -P tmp/server.pid",
        "ruby3.1 --yjit -W0 -Ilib -rjson /usr/lib/x86_64-linux-gnu/ruby/bin/puma -t 5:5 -w2 -p80",
        "bundle exec rake tokens:cleanup db:migrate RAILS_ENV=production QUEUE=high,low",
        "ruby reset_passwords.rb --key-file=/etc/shop/key.pem --no-auth in.csv --author bob",
        "rails runner Billing::Invoice.send_all",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(command(cases[i]), cases[i]);
}

static void secrets_leave_paths(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/a/" JWT "/b", "/a/***/b"},
        {"/a/bob@example.com", "/a/***"},
        {"/a/bob%40example.com.json", "/a/***.json"},
        {"/a/bob%2540example.com", "/a/***"},
        {"/a/42.xKqzWvBnMpLrTyUiOs", "/a/***"},
        {"/a/qzjwvkhxgfdplmnb/correcthorsebatterystaple", "/a/***/***"},
        {"/a/the-long-title-of-an-article-about-something-xKqzWvBnMpLr", "/a/***"},
        {"/a/123e4567-e89b-12d3-a456-426614174000", "/a/***"},
        {"/verify/123456", "/verify/***"},
        {"/api_keys/Hunter/edit", "/api_keys/***/edit"},
        {"/cart;jsessionid=1", "/***"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(path(cases[i][0]), cases[i][1]);
}

static void ordinary_paths_stay(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",
        "//products/4121337/reviews.json",
        "/users/password/edit",
        "/users/auth/google_oauth2/callback",
        "/api/v2/internationalization/password_reset_instructions",
        "/api/getUserAccountNotificationSettings",
        "/blog/2026-01-31-how-to-fix-a-memory-leak-in-ruby-3",
        "/rails/active_storage/representations/redirect",
        "/.well-known/openid-configuration",
        "/@alice/logo@2x.png/react@18.2.0",
        "/wiki/%E6%97%A5%E6%9C%AC%E8%AA%9E%E3%81%AE",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(path(cases[i]), cases[i]);
}

static void random_tokens_are_found_in_any_alphabet(void **state)
{
    (void)state;
    static const char *const alphabets[] = {LOWER, UPPER, LOWER UPPER, "0123456789abcdef",
                                            LOWER UPPER "0123456789-_"};
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT_OF(alphabets); i++) {
        unsigned missed = 0;
        for (int round = 0; round < 10000; round++) {
            char token[21] = "";
            for (size_t at = 0; at < sizeof(token) - 1; at++)
                token[at] = alphabets[i][(size_t)rand_r(&seed) % strlen(alphabets[i])];
            missed += strcmp(path(token), MASK) != 0;
        }
        assert_in_range(missed, 0, 50);
    }
}

static void any_bytes_stay_within_bounds(void **state)
{
    (void)state;
    static const char *const pieces[] = {"|",  " ",  "-",   "-e", "-p", "ruby", "key",
                                         "=",  ":",  "://", "@",  "/",  "?",    "%",
                                         "40", "\"", "\\",  "[",  ")",  "\xff"};
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        char text[64] = "", *end = text;
        for (int count = rand_r(&seed) % 12; count >= 0; count--)
            end = stpcpy(end, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
        assert_in_range(strlen(command(text)), 0, 4 * strlen(text));
        assert_in_range(strlen(path(text)), 0, strlen(text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_leave_commands),
        cmocka_unit_test(ordinary_commands_stay),
        cmocka_unit_test(secrets_leave_paths),
        cmocka_unit_test(ordinary_paths_stay),
        cmocka_unit_test(random_tokens_are_found_in_any_alphabet),
        cmocka_unit_test(any_bytes_stay_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
