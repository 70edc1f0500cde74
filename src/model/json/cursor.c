#include "cursor.h"

#include "memattach/base/scope.h"

#include <setjmp.h>
#include <string.h>

#define MOST_ITEM_BYTES ((size_t)4 << 20)

static _Thread_local jmp_buf *on_no_memory; /* null unless this thread is parsing */

/* Leaving the parser leaks the part of the value that it had built. */
static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (!block && on_no_memory)
        longjmp(*on_no_memory, 1);
    return block;
}

struct error *json_parse_text(const char *text, size_t size, size_t flags, json_t **value,
                              json_error_t *failure)
{
    jmp_buf here;
    *value = NULL;
    json_set_alloc_funcs(allocate, free);
    if (setjmp(here)) {
        on_no_memory = NULL;
        return error_no_memory();
    }
    on_no_memory = &here;
    *value = json_loadb(text, size, flags, failure);
    on_no_memory = NULL;
    return NULL;
}

static struct error *truncated(void)
{
    return error_new("the file ends in the middle of the profile, so it is truncated");
}

bool json_cursor_has_more(struct json_cursor *cursor)
{
    while (cursor->at < cursor->end && *cursor->at && strchr(" \t\r\n", *cursor->at))
        cursor->at++;
    return cursor->at < cursor->end;
}

struct error *json_cursor_value(struct json_cursor *cursor, json_t **value)
{
    if (!json_cursor_has_more(cursor))
        return truncated();
    json_error_t error;
    size_t left = (size_t)(cursor->end - cursor->at), size = MIN(left, MOST_ITEM_BYTES);
    TRY(json_parse_text(cursor->at, size, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL,
                        value, &error));
    size_t used = MIN((size_t)MAX(error.position, 0), size);
    cursor->at += used;
    if (used == left)
        return truncated();
    if (used == size)
        return error_new("a single value is over the limit of %zu MiB", MOST_ITEM_BYTES >> 20);
    return *value ? NULL : error_new("this is not valid JSON: %s", error.text);
}

static struct error *expect(struct json_cursor *cursor, char mark)
{
    if (!json_cursor_has_more(cursor))
        return truncated();
    if (*cursor->at != mark)
        return error_new("a '%c' is expected here", mark);
    cursor->at++;
    return NULL;
}

struct error *json_cursor_item(struct json_cursor *cursor, const char *brackets, size_t index,
                               bool *found)
{
    if (!index)
        TRY(expect(cursor, brackets[0]));
    *found = !json_cursor_has_more(cursor) || *cursor->at != brackets[1];
    if (!*found)
        cursor->at++;
    return *found && index ? expect(cursor, ',') : NULL;
}

struct error *json_cursor_key(struct json_cursor *cursor, json_t **key)
{
    TRY(json_cursor_value(cursor, key));
    return json_is_string(*key) ? expect(cursor, ':') : error_new("a key is expected here");
}

size_t json_cursor_line(const struct json_cursor *cursor)
{
    size_t line = 1;
    for (const char *at = cursor->start; (at = memchr(at, '\n', (size_t)(cursor->at - at))); at++)
        line++;
    return line;
}
