#include "memattach/heap_report/saved_verdict.h"
#include "memattach/base/gzip.h"
#include "memattach/base/text.h"
#include "memattach/model/json_parse.h"
#include "parts.h"

#include <errno.h>
#include <string.h>

#define PEEK_BYTES 1024
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* A tool such as jq may have put the members in another order. */
bool saved_verdict_is_next(gzFile file)
{
    char start[PEEK_BYTES + 1];
    int size = gzread(file, start, PEEK_BYTES);
    start[MAX(size, 0)] = '\0';
    while (size > 0)
        (void)gzungetc((unsigned char)start[--size], file);
    const char *at = start + strspn(start, BYTE_ORDER_MARK " \t\r\n");
    int end = 0;
    (void)sscanf(at, "{ \"report\" : \"leaks\"%n", &end);
    return end || (*at == '{' && (strstr(at, "\"findings\":") || strstr(at, "\"text\":")));
}

struct source_file {
    gzFile file;
    size_t size;
};

static size_t read_some(void *buffer, size_t room, void *context)
{
    struct source_file *source = context;
    int got = gzread(source->file, buffer, (unsigned)room);
    source->size += (size_t)MAX(got, 0);
    return got < 0 || source->size > SAVED_VERDICT_MOST_BYTES ? (size_t)-1 : (size_t)got;
}

static struct error *check(json_t *saved)
{
    json_error_t failure;
    json_t *findings, *text;
    const char *outcome, *headline;
    int version;
    errno = 0;
    if (json_unpack_ex(saved, &failure, 0, "{sisssos[s]so}", "report_version", &version, "verdict",
                       &outcome, "findings", &findings, "text", &headline, "text", &text))
        return errno == ENOMEM ? error_no_memory()
                               : error_new("it is not a whole leak verdict: %s", failure.text);
    if (version > HEAP_REPORT_VERSION)
        return error_new("the verdict has version %d, and needs a later memattach", version);
    bool is_sound = json_is_array(findings) && *headline && *headline != ' ';
    for (size_t i = 0; i < json_array_size(text); i++)
        is_sound &= json_is_string(json_array_get(text, i));
    return is_sound ? NULL : error_new("the verdict's \"findings\" or \"text\" is damaged");
}

struct error *saved_verdict_read(gzFile file, json_t **saved)
{
    json_error_t failure;
    struct source_file source = {file, 0};
    for (int byte; (byte = gzgetc(file)) >= 0;)
        if (byte == '{' && gzungetc(byte, file) >= 0)
            break;
    TRY(json_parse_stream(read_some, &source, saved, &failure));
    if (source.size > SAVED_VERDICT_MOST_BYTES)
        return error_new("it is over the limit of %zu MiB for a leak verdict",
                         SAVED_VERDICT_MOST_BYTES >> 20);
    TRY(gzip_error(file));
    if (!*saved)
        return error_new("the verdict is truncated or damaged, about line %d: %s", failure.line,
                         failure.text);
    return check(*saved);
}

struct error *saved_verdict_write_text(FILE *file, const json_t *saved)
{
    const json_t *text = json_object_get(saved, "text");
    for (size_t i = 0; i < json_array_size(text); i++) {
        AUTO_FREE char *line = text_to_printable(json_string_value(json_array_get(text, i)));
        if (!line)
            return error_no_memory();
        (void)fprintf(file, "%s\n", line);
    }
    return NULL;
}
