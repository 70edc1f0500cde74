/* Walks the outer objects and arrays of a JSON text and has jansson parse one item at a time, since
 * a tree of a whole profile would take ten times the memory of its file. */
#pragma once

#include "memattach/base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* Jansson's parser, made to stop when memory runs out; by itself it drops a character and goes on.
 * That is the only error. After bad syntax, `value` is null and `failure` says why. */
MUST_CHECK struct error *json_parse_text(const char *text, size_t size, size_t flags,
                                         json_t **value, json_error_t *failure);

struct json_cursor {
    const char *start, *at, *end;
};

/* Skips white space, and tells whether anything is left. */
bool json_cursor_has_more(struct json_cursor *cursor);
/* The caller owns the reference. */
MUST_CHECK struct error *json_cursor_value(struct json_cursor *cursor, json_t **value);
/* Steps to the item of that index, counting from 0, in an array or object that `brackets` ("[]" or
 * "{}") enclose. At the end it steps past them, and `found` is false. */
MUST_CHECK struct error *json_cursor_item(struct json_cursor *cursor, const char *brackets,
                                          size_t index, bool *found);
/* The key and its colon. */
MUST_CHECK struct error *json_cursor_key(struct json_cursor *cursor, json_t **key);
size_t json_cursor_line(const struct json_cursor *cursor);
