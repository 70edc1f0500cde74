#include "parts.h"

#include <string.h>

#define ARROW " -> "

void put_heading(struct page *page, const char *title, size_t shown, size_t count)
{
    page_blank(page);
    if (shown < count)
        page_line(page, STYLE_HEADING, "%s (%s of %s)", title, figure_count(shown).text,
                  figure_count(count).text);
    else
        page_line(page, STYLE_HEADING, "%s", title);
}

/* The bytes of as many whole steps as fit, or of the first. */
static int fitting_steps(const char *text, int width)
{
    const char *end = strstr(text, ARROW);
    if (!end || strlen(text) <= (size_t)width)
        return (int)strlen(text);
    for (const char *next; (next = strstr(end + 1, ARROW)) && next - text <= width;)
        end = next;
    return (int)(end - text);
}

void put_path_cell(struct table *table, char *path, int width)
{
    if (!path)
        error_keep_first(&table->page->error, error_no_memory());
    const char *rest = path ? path : "";
    int size = fitting_steps(rest, width);
    table_cell(table, "%.*s", size, rest);
    while (rest[size]) {
        rest += size + 1;
        size = fitting_steps(rest, width - 2);
        table_note(table, table->column_count - 1, "  %.*s", size, rest);
    }
    free(path);
}

json_t *json_owned_text(char *text)
{
    json_t *json = text ? json_text(text) : NULL;
    free(text);
    return json;
}

json_t *json_site(const char *file, uint32_t line, const char *class_name)
{
    if (!file)
        return json_pack("{so}", "class", json_text(class_name));
    return json_pack("{sososo}", "file", json_text(file), "line", json_count(line), "class",
                     json_text(class_name));
}

void put_gaps(struct page *page, const struct heap_gaps *gaps, const char *subject)
{
    struct gap_warnings found = gaps_describe(gaps, subject);
    VEC_EACH (warning, &found)
        page_paragraph(page, STYLE_WARNING, "Warning: %s.", warning->message);
}

json_t *json_with_gaps(json_t *warnings, const struct heap_gaps *gaps, const char *subject)
{
    struct gap_warnings found = gaps_describe(gaps, subject);
    VEC_EACH (warning, &found)
        warnings = json_appended(warnings, json_warning(warning->code, warning->message));
    return warnings;
}

void json_begin(struct json_stream *stream, const char *report)
{
    json_stream_open(stream, NULL, '{');
    json_stream_put(stream, "report", json_string(report));
    json_stream_put(stream, "report_version", json_integer(HEAP_REPORT_VERSION));
}

struct error *json_end(struct json_stream *stream)
{
    json_stream_close(stream, '}');
    return json_stream_finish(stream);
}
