/* Takes one line of a dump apart, in place. A JSON library would build a tree for each of millions
 * of lines, and would refuse the raw control characters and bytes that Ruby writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    char *start;
    size_t size;
};

#define SCANNER_PADDING 16

/* The line must end with a newline, and then SCANNER_PADDING zeros. Once `problem` is set, every
 * call does nothing. */
struct scanner {
    char *at;
    const char *problem;
};

#define SPAN_IS(span, literal)                                                                     \
    ((span).size == sizeof(literal) - 1 && !memcmp((span).start, literal, sizeof(literal) - 1))

/* Skips spaces, and gives the character after them. */
char scan_peek(struct scanner *scanner);
/* For a loop over the items between two brackets; `first` starts as true. */
bool scan_next(struct scanner *scanner, const char brackets[2], bool *first);
struct span scan_key(struct scanner *scanner);
/* With its escapes undone. It is empty for null. */
struct span scan_string(struct scanner *scanner);
/* 0 for a negative number. It stops at UINT64_MAX. */
uint64_t scan_count(struct scanner *scanner);
bool scan_flag(struct scanner *scanner);
/* 0 for a string that is no address, such as Ruby 2.5's "(nil)". */
uint64_t span_to_address(struct span text);
uint64_t scan_address(struct scanner *scanner);
void scan_skip(struct scanner *scanner);
