/* Writes a large JSON document piece by piece, one item a line, so that only an item at a time is
 * in memory. The output is ASCII, and so is safe on a terminal. */
#pragma once

#include "memattach/base/vec.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts as `{.file = file}`. */
struct json_stream {
    FILE *file;
    int depth;
    bool needs_comma, failed;
};

/* In each of these, `key` is null for an item of an array and for the document itself. */
void json_stream_open(struct json_stream *stream, const char *key, char bracket);
void json_stream_close(struct json_stream *stream, char bracket);
/* Takes the reference. A null value, as jansson gives without memory, fails the stream. */
void json_stream_put(struct json_stream *stream, const char *key, json_t *value);
/* Takes the reference, and puts each member of the object. */
void json_stream_put_members(struct json_stream *stream, json_t *object);
MUST_CHECK struct error *json_stream_finish(struct json_stream *stream);

/* Of every document but profiles and their diffs. New members need no new version. */
#define REPORT_VERSION 1

/* Opens the document, and puts "report" and "report_version". */
struct json_stream json_stream_begin_report(FILE *file, const char *report);
/* Closes the document, and finishes the stream. */
MUST_CHECK struct error *json_stream_end_report(struct json_stream *stream);

json_t *json_count(uint64_t count);
json_t *json_counts(const uint64_t *counts, size_t length);
/* From text of any encoding. */
json_t *json_text(const char *text);
json_t *json_warning(const char *code, const char *message);
/* Adds the members of `more`, whose reference it takes. Gives null if either is null. */
json_t *json_joined(json_t *object, json_t *more);
/* Appends the item, whose reference it takes. Gives null if either is null. */
json_t *json_appended(json_t *array, json_t *item);
/* Sets a member, whose reference it takes. Gives null if either is null. */
json_t *json_with(json_t *object, const char *key, json_t *value);
/* {"class"}, or {"file", "line", "class"} if there is a file. */
json_t *json_site(const char *file, uint32_t line, const char *class_name);

/* An array with the `value` of each `item` of a VEC. */
#define JSON_LIST(item, vec, value)                                                                \
    ({                                                                                             \
        json_t *item##_list = json_array();                                                        \
        VEC_EACH (item, vec)                                                                       \
            item##_list = json_appended(item##_list, value);                                       \
        item##_list;                                                                               \
    })

/* The same as a member of a stream, one item at a time. */
#define JSON_STREAM_LIST(stream, key, item, vec, value)                                            \
    do {                                                                                           \
        json_stream_open(stream, key, '[');                                                        \
        VEC_EACH (item, vec)                                                                       \
            json_stream_put(stream, NULL, value);                                                  \
        json_stream_close(stream, ']');                                                            \
    } while (0)
