#include "memattach/base/mask.h"
#include "memattach/base/scope.h"
#include "secrets.h"

#include <string.h>

#define SPACES " \t\r\n"
#define NAME_CHARACTERS LOWER UPPER DIGITS "-_."
#define PATH_CHARACTERS NAME_CHARACTERS "/~+@"
#define LONGEST_URL_PATH 1024
#define LONGEST_SMALL_NUMBER 5 /* digits, as of a port */
#define SCRIPTS "rb ru rake"
#define FILES SCRIPTS " yml yaml json conf pid log sock pem csv txt"
/* Short options that commonly take a password, a key or a token; and those of them that are also
 * written joined to their value. */
#define SECRET_LETTERS "pPkKawt"
#define JOINED_SECRET_LETTERS "pPkK"
/* Ruby's own options that take no value, and so can stand before the e in -ne. */
#define RUBY_FLAGS "acdlnpsvwyWU" DIGITS
/* A variable whose name ends in one of these words has its value shown. */
#define PLAIN_VARIABLES "env environment queue queues host port dir path file gemfile level lang tz"

struct masker {
    struct slice rest; /* the arguments that are still to come */
    bool is_flat;      /* spaces separate the arguments, and may be inside them too */
    bool among_ruby_options, takes_tasks;
    char *out, *out_end;
};

static void put(struct masker *masker, const char *start, const char *end)
{
    size_t length = MIN((size_t)(end - start), (size_t)(masker->out_end - masker->out));
    masker->out = mempcpy(masker->out, start, length);
}

static void put_text(struct masker *masker, const char *text)
{
    put(masker, text, strchr(text, '\0'));
}

static bool starts_with(struct slice slice, const char *prefix)
{
    return slice_length(slice) >= strlen(prefix) && !memcmp(slice.start, prefix, strlen(prefix));
}

/* A count, a port, a range such as 5:5 or an IP address. */
static bool is_small_number(struct slice value)
{
    for (const char *at = value.start; at < value.end; at++)
        if (slice_skip((struct slice){at, value.end}, DIGITS) - at > LONGEST_SMALL_NUMBER)
            return false;
    return slice_has_only(value, DIGITS ".:");
}

static bool is_file(struct slice word, const char *extensions)
{
    return slice_has_only(word, PATH_CHARACTERS) && slice_has(word, ".") &&
           slice_is_among(slice_after_last(word, "."), extensions);
}

static bool is_option(struct slice word)
{
    bool is_long =
        starts_with(word, "--") && (slice_length(word) == 2 || is_one_of(word.start[2], LOWER));
    return is_long || (slice_length(word) == 2 && *word.start == '-');
}

static void put_without_tokens(struct masker *masker, struct slice text)
{
    while (text.start < text.end) {
        struct slice token = find_token(text);
        put(masker, text.start, token.start);
        put_text(masker, slice_length(token) ? MASK : "");
        text.start = token.end;
    }
}

static void put_url_path(struct masker *masker, struct slice path)
{
    char copy[LONGEST_URL_PATH];
    size_t length = MIN(slice_length(path), sizeof(copy));
    memcpy(copy, path.start, length);
    put(masker, copy, copy + mask_path(copy, length));
}

/* `url` is what follows "://". A password may hold any character, or be cut before its @. */
static void put_url(struct masker *masker, struct slice url)
{
    struct slice host = {url.start, slice_find(url, "/?#")}, port = slice_after_last(host, ":]");
    bool has_password = port.start > host.start && !is_small_number(port);
    if (slice_has(url, "@") && slice_has(host, ":@")) {
        put_text(masker, MASK "@");
        url = slice_after_last(url, "@");
    } else if (has_password) {
        put_text(masker, MASK);
        return;
    }
    const char *path = slice_find(url, "/?#"), *query = slice_find(url, "?#");
    put_without_tokens(masker, (struct slice){url.start, path});
    put_url_path(masker, (struct slice){path, query});
    if (query < url.end) {
        put(masker, query, query + 1);
        put_text(masker, MASK);
    }
}

/* An e-mail address, or user:password@host. RVM has folders such as ruby-3.1.2@shop. */
static bool has_account(struct slice word)
{
    struct slice domain = slice_after_last(word, "@");
    domain.end = slice_find(domain, "/");
    if (memmem(word.start, slice_length(word), "%40", strlen("%40")))
        return true;
    return domain.start - word.start > 1 &&
           (*word.start != '/' || (slice_has(domain, ".") && slice_has(domain, LOWER UPPER)));
}

/* Base64 has slashes, between which a key falls into pieces that are each too short to recognise.
 */
static bool is_base64_key(struct slice word)
{
    return *word.start != '/' && slice_has_only(word, LOWER UPPER DIGITS "+/=") &&
           slice_has(word, UPPER) && looks_random(word);
}

/* `word` is not empty, and has no name, space or quote in it. */
static void put_value(struct masker *masker, struct slice word)
{
    const char *query = slice_find(word, "?");
    if (is_file(word, SCRIPTS)) {
        put(masker, word.start, word.end);
    } else if (has_account(word) || is_base64_key(word)) {
        put_text(masker, MASK);
    } else {
        put_without_tokens(masker, (struct slice){word.start, query});
        put_text(masker, word.end - query > 1 ? "?" MASK : query < word.end ? "?" : "");
    }
}

static bool is_hidden_variable(struct slice name, struct slice value)
{
    return *name.start != '-' && !is_small_number(value) &&
           !slice_is_among(value, "true false yes no") &&
           !slice_is_among(slice_after_last(name, "_"), PLAIN_VARIABLES);
}

/* Whether `text`, which follows a name, is "=" or ":" and then a secret. */
static bool assigns_secret(const struct masker *masker, struct slice name, struct slice text)
{
    if (!slice_length(name) || !slice_length(text))
        return false;
    if (slice_length(text) == 1) /* a header, whose value follows a space */
        return *text.start == ':' && text.end < masker->rest.end && names_a_secret(name);
    if (*text.start == '=')
        return names_a_secret(name) ||
               is_hidden_variable(name, (struct slice){text.start + 1, text.end});
    bool is_task = masker->takes_tasks && is_one_of(text.start[1], LOWER);
    return *text.start == ':' && !is_one_of(text.start[1], ":/") && !is_task &&
           names_a_secret(name);
}

static const char *argument_end(const struct masker *masker, const char *start)
{
    struct slice rest = {start, masker->rest.end};
    const char *nul = memchr(start, '\0', slice_length(rest));
    return masker->is_flat ? slice_find(rest, " ") : nul ? nul : rest.end;
}

/* Masks a value, and returns its end. In flat text it may continue after a space, so it is taken to
 * last up to the next option, script or [tag]. */
static const char *hide(struct masker *masker, struct slice value)
{
    put_text(masker, MASK);
    if (!masker->is_flat || slice_is_among(value, MASK))
        return value.end;
    while (value.end < masker->rest.end) {
        struct slice next = {value.end + 1, argument_end(masker, value.end + 1)};
        if (is_option(next) || is_file(next, SCRIPTS) || starts_with(next, "["))
            break;
        value.end = next.end;
    }
    return value.end;
}

/* Masks what is between two quotes or brackets, and returns the position after the second. */
static const char *hide_enclosed(struct masker *masker, struct slice text, char closing)
{
    const char *limit = masker->is_flat ? masker->rest.end : text.end, *end = text.start + 1;
    while (end < limit && *end != closing)
        end += *end == '\\' && end + 1 < limit ? 2 : 1;
    put(masker, text.start, text.start + 1);
    if (is_small_number((struct slice){text.start + 1, end}))
        put(masker, text.start + 1, end);
    else
        put_text(masker, MASK);
    put(masker, end, end + (end < limit));
    return end + (end < limit);
}

/* A value ends at punctuation or before the name of an assignment, but includes a whole query. */
static const char *end_of_value(struct slice word)
{
    const char *end = slice_find(word, "\"'[](){},;=:"), *name = end;
    if (slice_has((struct slice){word.start, end}, "?"))
        return word.end;
    while (name > word.start && is_one_of(name[-1], NAME_CHARACTERS))
        name--;
    return name > word.start && end < word.end && *end == '=' ? name : end;
}

/* Writes the URL, name, value or punctuation that `text` starts with, and returns its end. */
static const char *put_part(struct masker *masker, struct slice text, bool follows_word)
{
    struct slice word = {text.start, slice_find(text, SPACES)};
    struct slice name = {text.start, slice_skip(text, NAME_CHARACTERS)};
    struct slice after = {name.end, text.end};
    if (is_one_of(*text.start, "\"'"))
        return hide_enclosed(masker, text, *text.start);
    if (*text.start == '[' && follows_word) /* a Rake task's arguments */
        return hide_enclosed(masker, text, ']');
    if (starts_with(after, "://")) {
        word.end -= is_one_of(word.end[-1], ")]"); /* Puma's title has its addresses in brackets */
        put(masker, name.start, name.end + strlen("://"));
        put_url(masker, (struct slice){name.end + strlen("://"), word.end});
        return word.end;
    }
    if (assigns_secret(masker, name, after)) {
        put_without_tokens(masker, (struct slice){name.start, name.end + 1});
        return hide(masker, (struct slice){name.end + 1, text.end});
    }
    bool is_account = has_account(word) && !starts_with(after, "=") &&
                      !memmem(word.start, slice_length(word), "://", strlen("://"));
    if (!is_account)
        word.end = end_of_value(word);
    if (!slice_length(word)) {
        put(masker, text.start, text.start + 1);
        return text.start + 1;
    }
    put_value(masker, word);
    return word.end;
}

/* Returns the end of what it consumed, which in flat text can be past the end of `text`. */
static const char *put_parts(struct masker *masker, struct slice text)
{
    for (bool follows_word = false; text.start < text.end && masker->out < masker->out_end;) {
        text.start = put_part(masker, text, follows_word);
        follows_word = is_one_of(text.start[-1], NAME_CHARACTERS);
    }
    return MAX(text.start, text.end);
}

/* Whether `value` is a secret, given the argument before it. */
static bool is_secret_of(struct slice option, struct slice value)
{
    if (slice_is_among(option, "password password: token token: secret secret: bearer"))
        return !is_option(value) && !starts_with(value, "[");
    if (!starts_with(option, "-") || !slice_has_only(option, NAME_CHARACTERS) ||
        starts_with(option, "--no-") || is_option(value))
        return false;
    if (slice_is_among(slice_after_last(option, "-"), "u user login"))
        return slice_has(value, ":");
    if (slice_length(option) == 2)
        return is_one_of(option.start[1], SECRET_LETTERS) && !is_small_number(value) &&
               !is_file(value, FILES);
    return names_a_secret(option) && !is_file(value, SCRIPTS);
}

/* True for -pSECRET, and false for -p3000 and -password. */
static bool has_joined_secret(struct slice argument)
{
    if (slice_length(argument) < 3 || *argument.start != '-' ||
        !is_one_of(argument.start[1], JOINED_SECRET_LETTERS))
        return false;
    struct slice value = {argument.start + 2, argument.end};
    return !is_small_number(value) && !is_file(value, FILES) &&
           !slice_is_among(argument, "-password -passwd -pass -key -port");
}

/* Where the code starts in an argument such as -e, -ne or -eputs; null in any other. */
static const char *start_of_code(struct slice argument)
{
    if (!starts_with(argument, "-"))
        return NULL;
    const char *letter = slice_skip((struct slice){argument.start + 1, argument.end}, RUBY_FLAGS);
    return letter < argument.end && *letter == 'e' ? letter + 1 : NULL;
}

/* Code can spell a secret in any way, and in flat text nothing tells where it ends. */
static const char *hide_code(struct masker *masker, struct slice code)
{
    put_text(masker, MASK);
    return masker->is_flat && !slice_is_among(code, MASK) ? masker->rest.end : code.end;
}

static bool starts_with_secret(const struct masker *masker, struct slice argument)
{
    const char *end = slice_skip(argument, NAME_CHARACTERS);
    return assigns_secret(masker, (struct slice){argument.start, end},
                          (struct slice){end, argument.end});
}

static const char *put_argument(struct masker *masker, struct slice previous, struct slice argument)
{
    if (masker->among_ruby_options) {
        const char *code = start_of_code(argument);
        if (start_of_code(previous) == previous.end)
            return hide_code(masker, argument);
        if (code && code < argument.end) {
            put(masker, argument.start, code);
            return hide_code(masker, (struct slice){code, argument.end});
        }
        if (code || slice_has_only(argument, "-" RUBY_FLAGS))
            return put_parts(masker, argument);
    }
    if (slice_is_among(previous, "runner eval") && !is_option(argument) &&
        !is_file(argument, SCRIPTS) && !slice_has_only(argument, NAME_CHARACTERS ":"))
        return hide_code(masker, argument);
    bool follows_ruby_flag = masker->among_ruby_options && slice_has_only(previous, "-" RUBY_FLAGS);
    if (!follows_ruby_flag && is_secret_of(previous, argument))
        return hide(masker, argument);
    if (has_joined_secret(argument)) {
        put(masker, argument.start, argument.start + 2);
        return hide(masker, (struct slice){argument.start + 2, argument.end});
    }
    if (masker->is_flat || !slice_has(argument, " ") || starts_with_secret(masker, argument))
        return put_parts(masker, argument);
    /* An argument with spaces may be a title or a command of its own, as after `sh -c`. */
    mask_command(argument.start, slice_length(argument), masker->out,
                 (size_t)(masker->out_end - masker->out) + 1);
    masker->out += strlen(masker->out);
    return argument.end;
}

static void note_program(struct masker *masker, struct slice previous, struct slice argument)
{
    struct slice name = slice_after_last(argument, "/");
    bool is_ruby =
        starts_with(name, "ruby") && !is_file(name, SCRIPTS) && !starts_with(name, "rubygems");
    bool is_for_ruby = starts_with(argument, "-") || start_of_code(previous) == previous.end ||
                       slice_is_among(previous, "-I -r -C -E --enable --disable --encoding");
    masker->among_ruby_options =
        is_ruby || (masker->among_ruby_options && is_for_ruby && !slice_is_among(argument, "--"));
    masker->takes_tasks |= slice_is_among(name, "rake rails thor");
}

void mask_command(const char *arguments, size_t length, char *text, size_t size)
{
    struct masker masker = {.rest = {arguments, arguments + length},
                            .is_flat = !memchr(arguments, '\0', length),
                            .out = text,
                            .out_end = text + size - 1};
    struct slice previous = {arguments, arguments};
    while (masker.rest.start < masker.rest.end && masker.out < masker.out_end) {
        struct slice argument = {masker.rest.start, argument_end(&masker, masker.rest.start)};
        masker.rest.start = argument.end;
        if (slice_length(argument)) {
            masker.rest.start = put_argument(&masker, previous, argument);
            note_program(&masker, previous, argument);
            previous = argument;
        }
        if (masker.rest.start < masker.rest.end &&
            (!*masker.rest.start || *masker.rest.start == ' ')) {
            put_text(&masker, " ");
            masker.rest.start++;
        }
    }
    *masker.out = '\0';
}
