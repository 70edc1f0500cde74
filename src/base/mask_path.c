#include "memattach/base/mask.h"
#include "secrets.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_SEGMENT 1024
#define SHORTEST_CODE 6
#define HEX DIGITS "abcdefABCDEF"
#define FORMATS "json xml html txt csv pdf ics rss atom js css map png jpg jpeg gif svg webp zip"
/* Routes that take a code, beside those that names_a_secret() knows. */
#define ROUTES_WITH_CODES                                                                          \
    "reset verify verification confirm confirmation activate activation invite invites "           \
    "invitation invitations unlock unsubscribe magic code session sessions share"

/* Also decodes its own output, since links are often encoded twice. */
static struct slice percent_decode(struct slice text, char *decoded)
{
    char *end = decoded;
    for (const char *at = text.start; at < text.end; at++) {
        *end++ = *at;
        while (end - decoded >= 3 && end[-3] == '%' &&
               slice_has_only((struct slice){end - 2, end}, HEX)) {
            end[-3] = (char)strtoul((char[]){end[-2], end[-1], '\0'}, NULL, 16);
            end -= 2;
        }
    }
    return (struct slice){decoded, end};
}

/* Whether it has an e-mail address, as opposed to a handle (@alice), a package's version
 * (react@18.2.0) or an image's scale (logo@2x.png). */
static bool has_address(struct slice segment)
{
    struct slice domain = slice_after_last(segment, "@");
    if (domain.start - segment.start < 2 || !slice_has(domain, LOWER UPPER))
        return false;
    return !slice_is_among((struct slice){domain.start, slice_find(domain, ".")}, "2x 3x");
}

/* As in /cart;jsessionid=1. */
static bool has_secret_parameter(struct slice segment)
{
    for (const char *at = segment.start; at < segment.end; at++)
        if (*at == '=' &&
            names_a_secret(slice_after_last((struct slice){segment.start, at}, ";,&?#=")))
            return true;
    return false;
}

/* After a route that takes a code, anything but a word or a small number counts as that code. */
static bool is_code_of(struct slice route, struct slice segment)
{
    if (slice_length(segment) < SHORTEST_CODE ||
        !(names_a_secret(route) || slice_is_among(route, ROUTES_WITH_CODES)))
        return false;
    return slice_has(segment, UPPER) || slice_has_only(segment, DIGITS) ||
           count_odd_pairs(segment) > 2;
}

static bool is_secret(struct slice route, struct slice encoded)
{
    char decoded[LONGEST_SEGMENT];
    if (slice_length(encoded) > sizeof(decoded))
        return true;
    struct slice segment = percent_decode(encoded, decoded);
    return has_address(segment) || has_secret_parameter(segment) || is_code_of(route, segment) ||
           slice_length(find_token(segment));
}

/* The dot and the format that end a segment; empty if there are none. */
static struct slice format_of(struct slice segment)
{
    struct slice format = slice_after_last(segment, ".");
    bool is_format =
        (size_t)(format.start - segment.start) > strlen(MASK) && slice_is_among(format, FORMATS);
    return (struct slice){is_format ? format.start - 1 : segment.end, segment.end};
}

static char *move(char *to, struct slice from)
{
    return (char *)memmove(to, from.start, slice_length(from)) + slice_length(from);
}

size_t mask_path(char *path, size_t length)
{
    char *out = path;
    struct slice rest = {path, path + length}, route = {path, path};
    while (rest.start < rest.end) {
        struct slice segment = {rest.start, slice_find(rest, "/")};
        char *start = out;
        if (slice_length(segment) >= strlen(MASK) && is_secret(route, segment)) {
            struct slice format = format_of(segment);
            out = move(mempcpy(out, MASK, strlen(MASK)), format);
        } else {
            out = move(out, segment);
        }
        route = (struct slice){start, out};
        rest.start = segment.end;
        if (rest.start < rest.end)
            *out++ = *rest.start++;
    }
    return (size_t)(out - path);
}
