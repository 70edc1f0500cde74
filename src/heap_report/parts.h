/* What the reports on snapshots have in common. */
#pragma once

#include "memattach/base/scope.h"
#include "memattach/heap_report/heap_report.h"
#include "memattach/model/json_stream.h"
#include "memattach/report/layout.h"

#define HEAP_REPORT_VERSION 1

static inline size_t rows_shown(const struct report_options *options, size_t count)
{
    return options->top ? MIN(options->top, count) : count;
}

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* After a blank line: "Classes (20 of 310)". */
void put_heading(struct page *page, const char *title, size_t shown, size_t count);
/* A row's last cell. A path that is wider than `width` goes on in lines below, broken between its
 * steps. It takes over `path`, which is null without memory. */
void put_path_cell(struct table *table, char *path, int width);
/* Takes over `text`. */
json_t *json_owned_text(char *text);
/* {"class"}, or {"file", "line", "class"}. */
json_t *json_site(const char *file, uint32_t line, const char *class_name);
void put_gaps(struct page *page, const struct heap_gaps *gaps, const char *subject);
/* Adds a {"code", "message"} for each gap. Takes over `warnings`. */
json_t *json_with_gaps(json_t *warnings, const struct heap_gaps *gaps, const char *subject);
/* Opens the document, and puts the members that all have. */
void json_begin(struct json_stream *stream, const char *report);
MUST_CHECK struct error *json_end(struct json_stream *stream);
