/* The requests of a trace, as they end. Their columns are fixed, since later rows are not known. */
#include "memattach/base/text.h"
#include "page.h"

#include <string.h>
#include <time.h>

#define REQUEST_ROW "%-8s %7s %9s %9s %10s %10s %8s %7s %8s  %s%s%s%s"
#define REQUEST_ROW_WIDTH 160

static void put_request(struct page *page, const struct trace_request *request)
{
    const struct trace_span *span = &request->span;
    AUTO_FREE char *line = text_to_utf8(request->line, request->line_length);
    uint64_t queries = trace_queries(&span->counts).calls;
    struct figure counted = figure_count(queries);
    if (!clients_watch_all_queries(span->clients))
        counted = figure_at_least(counted, !queries);
    bool has_name = request->is_job || (strchr(request->name, '#') && !strchr(request->name, ' '));
    char clock[16], pid[16];
    struct tm parts = {0};
    localtime_r(&(time_t){(time_t)span->started_at}, &parts);
    (void)strftime(clock, sizeof(clock), "%H:%M:%S", &parts);
    (void)snprintf(pid, sizeof(pid), "%d", span->pid);
    page_line(page, STYLE_PLAIN, 0, REQUEST_ROW, clock, pid, figure_seconds(span->seconds).text,
              figure_count(trace_objects(&span->counts)).text,
              figure_bytes(group_total(GROUP_MEMORY, &span->counts).bytes).text,
              figure_amount(UNIT_BYTES, (double)request->peak_bytes, true).text,
              figure_seconds(trace_seconds(span->counts.gc.ticks)).text, counted.text,
              figure_seconds(trace_seconds(group_total(GROUP_FD, &span->counts).ticks)).text,
              line ? line : "", request->line_length && has_name ? "  " : "",
              has_name ? request->name : "", request->partial ? " (partial)" : "");
}

struct error *write_requests_text(FILE *file, const struct trace_requests *requests, bool is_first,
                                  bool colour)
{
    struct page page = {.file = file, .width = REQUEST_ROW_WIDTH, .colour = colour};
    if (is_first)
        page_line(&page, STYLE_HEADING, 0, REQUEST_ROW, "Started", "PID", "Time", "Objects",
                  "malloc", "Peak", "GC", "Queries", "I/O", "Request or job", "", "", "");
    VEC_EACH (request, requests)
        put_request(&page, request);
    return page.error;
}
