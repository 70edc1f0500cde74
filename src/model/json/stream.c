#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/json_stream.h"

#include <string.h>

/* With 15 digits, a number that is read and written again stays the same. */
#define DUMP_FLAGS (JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static void begin_item(struct json_stream *stream, const char *key)
{
    if (stream->depth)
        (void)fprintf(stream->file, "%s\n%*s", stream->needs_comma ? "," : "", stream->depth * 2,
                      "");
    if (key)
        (void)fprintf(stream->file, "\"%s\": ", key);
    stream->needs_comma = true;
}

void json_stream_open(struct json_stream *stream, const char *key, char bracket)
{
    begin_item(stream, key);
    (void)fputc(bracket, stream->file);
    stream->depth++;
    stream->needs_comma = false;
}

void json_stream_close(struct json_stream *stream, char bracket)
{
    stream->depth--;
    if (stream->needs_comma)
        (void)fprintf(stream->file, "\n%*s", stream->depth * 2, "");
    (void)fputc(bracket, stream->file);
    stream->needs_comma = true;
}

void json_stream_put(struct json_stream *stream, const char *key, json_t *value)
{
    begin_item(stream, key);
    if (!value || (json_dumpf(value, stream->file, DUMP_FLAGS) && !ferror(stream->file)))
        stream->failed = true;
    json_decref(value);
}

void json_stream_put_members(struct json_stream *stream, json_t *object)
{
    const char *key;
    json_t *value;
    stream->failed |= !object;
    json_object_foreach (object, key, value)
        json_stream_put(stream, key, json_incref(value));
    json_decref(object);
}

struct error *json_stream_finish(struct json_stream *stream)
{
    (void)fputc('\n', stream->file);
    return stream->failed ? error_new("cannot make JSON: out of memory, or a value is not valid")
                          : NULL;
}

struct json_stream json_stream_begin_report(FILE *file, const char *report)
{
    struct json_stream stream = {.file = file};
    json_stream_open(&stream, NULL, '{');
    json_stream_put(&stream, "report", json_string(report));
    json_stream_put(&stream, "report_version", json_integer(REPORT_VERSION));
    return stream;
}

struct error *json_stream_end_report(struct json_stream *stream)
{
    json_stream_close(stream, '}');
    return json_stream_finish(stream);
}

json_t *json_count(uint64_t count)
{
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

json_t *json_counts(const uint64_t *counts, size_t length)
{
    json_t *list = json_array();
    for (size_t i = 0; i < length; i++)
        list = json_appended(list, json_count(counts[i]));
    return list;
}

json_t *json_text(const char *text)
{
    json_t *json = json_string(text);
    AUTO_FREE char *valid = json ? NULL : text_to_utf8(text, strlen(text));
    return json ? json : json_string(valid);
}

json_t *json_warning(const char *code, const char *message)
{
    return json_pack("{soso}", "code", json_text(code), "message", json_text(message));
}

json_t *json_joined(json_t *object, json_t *more)
{
    if (!json_object_update_new(object, more))
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_appended(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_with(json_t *object, const char *key, json_t *value)
{
    if (!json_object_set_new_nocheck(object, key, value))
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_site(const char *file, uint32_t line, const char *class_name)
{
    json_t *site = file ? json_pack("{soso}", "file", json_text(file), "line", json_count(line))
                        : json_object();
    return json_with(site, "class", json_text(class_name));
}
