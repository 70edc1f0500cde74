#include "secrets.h"

#include <ctype.h>
#include <string.h>

#define TOKEN_CHARACTERS LOWER UPPER DIGITS "-_+"
#define JWT_START "eyJ" /* {" in Base64 */
#define SHORTEST_TOKEN 12
#define SHORTEST_HEX_TOKEN 16
#define LONG_WORD 16
#define LONGEST_WORD 21
/* About half the pairs of a random token are odd, and one in twenty of a name's. */
#define FEWEST_ODD_PAIRS 4
#define CHARACTERS_TO_AN_ODD_PAIR 5

bool is_one_of(char character, const char *set)
{
    return character && strchr(set, character);
}

const char *slice_skip(struct slice slice, const char *set)
{
    while (slice.start < slice.end && is_one_of(*slice.start, set))
        slice.start++;
    return slice.start;
}

const char *slice_find(struct slice slice, const char *set)
{
    while (slice.start < slice.end && !is_one_of(*slice.start, set))
        slice.start++;
    return slice.start;
}

bool slice_has(struct slice slice, const char *set)
{
    return slice_find(slice, set) < slice.end;
}

bool slice_has_only(struct slice slice, const char *set)
{
    return slice_skip(slice, set) == slice.end;
}

bool slice_is_among(struct slice slice, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (length == slice_length(slice) && !strncasecmp(slice.start, words, length))
            return true;
    return false;
}

struct slice slice_after_last(struct slice slice, const char *set)
{
    const char *start = slice.end;
    while (start > slice.start && !is_one_of(start[-1], set))
        start--;
    return (struct slice){start, slice.end};
}

static bool contains_any(struct slice text, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        for (const char *at = text.start; length <= (size_t)(text.end - at); at++)
            if (!strncasecmp(at, words, length))
                return true;
    return false;
}

static bool is_secret_word(struct slice word)
{
    if (slice_is_among(word, "passenger bypass compass passive keyword keywords keyspace monkey "
                             "author authors tokenizer"))
        return false;
    return slice_is_among(word, "pw psk pin otp totp sig sid dsn jwt salt cred creds pat") ||
           contains_any(word, "pass pwd secret token key auth credential cookie sessionid bearer "
                              "signature private webhook licens licenc");
}

bool names_a_secret(struct slice name)
{
    if (slice_is_among(slice_after_last(name, "-_."), "file path dir"))
        return false;
    for (const char *end; name.start < name.end; name.start = end + (end < name.end)) {
        end = slice_find(name, "-_.");
        if (is_secret_word((struct slice){name.start, end}))
            return true;
    }
    return false;
}

/* These pairs make up 97.5% of those in the words of Ruby's and Python's standard libraries. */
static bool is_common_pair(char first, char second)
{
    // clang-format off
    static const char *const followers[] = {
        /* a */ "abcdfgiklmnprstuvwxy", "abcdeijlmoprstuy", "acdehiklmorstuy", "abcdefilnoprstuy",
        /* e */ "abcdefghilmnopqrstuvwxy", "aefilorstuy", "aeghilmnorsu", "aeilmortuy",
        /* i */ "abcdefgklmnoprstvxz", "aeosu", "aeilnst", "acdefiklnopstuvy", "abdeilmopsu",
        /* n */ "abcdefghiklmnoprstuvy", "abcdefgiklmnoprstuvwx", "adehiloprstuy", "lu",
        /* r */ "abcdefgiklmnoprstuvwy", "acdefhiklmnopqrstuwy", "abcdefhilmnoprstuwy",
        /* u */ "abcdefgilmnoprst", "aeio", "aehinors", "ceimptx", "eilmnpst", "aei"};
    // clang-format on
    return strchr(followers[(first | ('a' - 'A')) - 'a'], second | ('a' - 'A'));
}

static bool is_letter(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

/* Whether a word starts here, as each part of a CamelCase name does. */
static bool starts_a_word(const char *at, const char *end)
{
    return end - at >= 3 && slice_has_only((struct slice){at + 1, at + 3}, LOWER) &&
           is_common_pair(at[0], at[1]) && is_common_pair(at[1], at[2]);
}

static bool is_odd_pair(const char *at, const char *end)
{
    if (!is_letter(at[0]) || !is_letter(at[1]))
        return (is_letter(at[0]) && isdigit((unsigned char)at[1])) ||
               (isdigit((unsigned char)at[0]) && is_letter(at[1]));
    if (is_one_of(at[1], UPPER) && starts_a_word(at + 1, end))
        return false;
    return (is_one_of(at[0], LOWER) && is_one_of(at[1], UPPER)) || !is_common_pair(at[0], at[1]);
}

size_t count_odd_pairs(struct slice text)
{
    size_t count = 0;
    for (const char *at = text.start; text.end - at >= 2; at++)
        count += is_odd_pair(at, text.end);
    return count;
}

bool looks_random(struct slice run)
{
    size_t length = slice_length(run);
    if (length < SHORTEST_TOKEN)
        return false;
    /* Digits with dashes and no letter are a date and time, not a token. */
    if (length >= SHORTEST_HEX_TOKEN && slice_has_only(run, DIGITS "abcdefABCDEF-") &&
        (slice_has(run, LOWER UPPER) || !slice_has(run, "-")))
        return true;
    if (length > LONGEST_WORD &&
        (slice_has_only(run, LOWER DIGITS) || slice_has_only(run, UPPER DIGITS)))
        return true;
    size_t odd = count_odd_pairs(run);
    /* Few words are this long, so fewer odd pairs suffice. */
    if (length >= LONG_WORD && (slice_has_only(run, LOWER) || slice_has_only(run, UPPER)))
        return odd >= FEWEST_ODD_PAIRS - 1;
    return odd >= FEWEST_ODD_PAIRS &&
           (odd * CHARACTERS_TO_AN_ODD_PAIR >= length || !slice_has(run, "-_/"));
}

/* Words in front of a token must not hide it. */
static bool has_random_part(struct slice run)
{
    for (const char *end; run.start < run.end; run.start = end + (end < run.end)) {
        end = slice_find(run, "-_+");
        if (looks_random(run) || looks_random((struct slice){run.start, end}))
            return true;
    }
    return false;
}

struct slice find_token(struct slice text)
{
    while ((text.start = slice_find(text, TOKEN_CHARACTERS)) < text.end) {
        struct slice run = {text.start, slice_skip(text, TOKEN_CHARACTERS)};
        if (slice_length(run) > strlen(JWT_START) &&
            !memcmp(run.start, JWT_START, strlen(JWT_START)))
            return (struct slice){run.start, slice_skip(text, TOKEN_CHARACTERS ".=")};
        if (has_random_part(run))
            return run;
        text.start = run.end;
    }
    return text;
}
