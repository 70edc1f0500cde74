#include "report_file.h"
#include "cursor.h"
#include "memattach/base/gzip.h"
#include "memattach/base/scope.h"

#include <string.h>

#define MOST_FILE_BYTES ((size_t)1 << 26)

struct error *report_file_parse(gzFile file, const char *noun, json_t **saved)
{
    json_error_t failure;
    AUTO(vec_deinit) struct text_buffer text = {0};
    TRY(gzip_read_text(file, MOST_FILE_BYTES, &text));
    if (text.count > MOST_FILE_BYTES)
        return error_new("the %s is over the limit of %zu MiB", noun, MOST_FILE_BYTES >> 20);
    const char *brace = memchr(text.items, '{', text.count); /* after any byte order mark */
    size_t skipped = brace ? (size_t)(brace - text.items) : 0;
    TRY(json_parse_text(text.items + skipped, text.count - skipped, 0, saved, &failure));
    if (!*saved)
        return error_new("the %s is truncated or damaged, about line %d: %s", noun, failure.line,
                         failure.text);
    json_int_t version = json_integer_value(json_object_get(*saved, "report_version"));
    if (version > REPORT_VERSION)
        return error_new("the %s has version %lld, and needs a later memattach", noun, version);
    return version > 0 ? NULL : error_new("the %s has no \"report_version\"", noun);
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

struct error *read_choice(const json_t *object, const char *key, const char *const *names,
                          unsigned count, unsigned *choice)
{
    for (*choice = count; (*choice)--;)
        if (!strcmp(text_at(object, key), names[*choice]))
            return NULL;
    return error_new("\"%s\" is missing, or has an unknown value", key);
}
