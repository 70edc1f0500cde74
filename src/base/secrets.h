/* What a secret looks like, for the masking of commands and of paths. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* The bytes from `start` up to `end`. They may include NULs. */
struct slice {
    const char *start, *end;
};

static inline size_t slice_length(struct slice slice)
{
    return (size_t)(slice.end - slice.start);
}

bool is_one_of(char character, const char *set);
/* The first byte outside the set (skip) or in it (find); the slice's end if there is none. */
const char *slice_skip(struct slice slice, const char *set);
const char *slice_find(struct slice slice, const char *set);
bool slice_has(struct slice slice, const char *set);
bool slice_has_only(struct slice slice, const char *set);
/* `words` is a space-separated list. Case is ignored. */
bool slice_is_among(struct slice slice, const char *words);
/* What follows the last byte that is in the set; all of it if there is none. */
struct slice slice_after_last(struct slice slice, const char *set);

/* Whether an option, a variable or a route of this name is likely to be given a secret. */
bool names_a_secret(struct slice name);
/* Whether all of `run` looks like a token rather than words. */
bool looks_random(struct slice run);
/* The next run of letters, digits and "-_+" that looks random, or the next JWT. It is empty, and at
 * the end of `text`, if there is none. */
struct slice find_token(struct slice text);
/* Counts the pairs of adjacent characters that are rare in words. */
size_t count_odd_pairs(struct slice text);
