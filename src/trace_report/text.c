#include "memattach/base/text.h"
#include "formats.h"
#include "memattach/report/layout.h"

#include <string.h>
#include <time.h>

#define REQUEST_ROW "%-8s %7s %9s %9s %10s %8s %7s %8s  %s%s"
#define REQUEST_ROW_WIDTH 160

static struct figure figure_time(uint64_t nanoseconds)
{
    return figure_seconds(trace_seconds(nanoseconds));
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* With a client that is not watched, a count is a lower bound, and 0 says nothing. */
static struct figure figure_queries(struct figure counted, bool is_zero, bool is_whole)
{
    if (is_whole)
        return counted;
    if (is_zero)
        return (struct figure){"-"};
    size_t length = strlen(counted.text);
    (void)snprintf(counted.text + length, sizeof(counted.text) - length, "+");
    return counted;
}

static void put_request(struct page *page, const struct trace_request *request)
{
    const struct trace_span *span = &request->span;
    AUTO_FREE char *line = text_to_utf8(request->line, request->line_length);
    uint64_t queries = trace_queries(&span->counts).calls;
    char clock[16], pid[16];
    struct tm parts = {0};
    localtime_r(&(time_t){(time_t)span->started_at}, &parts);
    (void)strftime(clock, sizeof(clock), "%H:%M:%S", &parts);
    (void)snprintf(pid, sizeof(pid), "%d", span->pid);
    page_line(
        page, STYLE_PLAIN, REQUEST_ROW, clock, pid, figure_seconds(span->seconds).text,
        figure_count(trace_objects(&span->counts)).text,
        figure_bytes(group_total(GROUP_MEMORY, &span->counts).bytes).text,
        figure_time(span->counts.gc.ticks).text,
        figure_queries(figure_count(queries), !queries, clients_watch_all_queries(span->clients))
            .text,
        figure_time(group_total(GROUP_FD, &span->counts).ticks).text, line ? line : "",
        request->partial ? " (partial)" : "");
}

struct error *write_requests_text(FILE *file, const struct trace_requests *requests, bool is_first,
                                  const struct report_options *options)
{
    struct page page = {.file = file, .width = REQUEST_ROW_WIDTH, .colour = options->colour};
    if (is_first)
        page_line(&page, STYLE_HEADING, REQUEST_ROW, "Started", "PID", "Time", "Objects", "malloc",
                  "GC", "Queries", "I/O", "Request", "");
    VEC_EACH (request, requests)
        put_request(&page, request);
    return page_finish(&page);
}

/* `titles` are those of the figures, and then that of the names; they end with a null. */
static struct table begin_table(struct page *page, const char *heading, const char *const *titles)
{
    struct table table = {.page = page};
    page_blank(page);
    page_line(page, STYLE_HEADING, "%s", heading);
    for (; *titles; titles++)
        table_column(&table, titles[1] ? COLUMN_FIGURE : COLUMN_NAME, *titles);
    return table;
}

#define BEGIN_TABLE(page, heading, ...)                                                            \
    begin_table(page, heading, (const char *const[]){__VA_ARGS__, NULL})

static void put_figure(struct table *table, struct figure figure)
{
    table_cell(table, "%s", figure.text);
}

static void put_clients(struct page *page, struct clients clients)
{
    bool mysql = clients_is_hooked(clients, GROUP_MYSQL),
         postgres = clients_is_hooked(clients, GROUP_POSTGRES);
    if (mysql || postgres)
        page_paragraph(page, STYLE_PLAIN, "Queries are watched in %s%s%s, and in no other client.",
                       postgres ? "libpq" : "", mysql && postgres ? " and " : "",
                       mysql ? "MySQL's C library" : "");
    else
        page_paragraph(page, STYLE_PLAIN,
                       "Queries are not watched: no library calls libpq or MySQL's C library.");
}

static void put_overview(struct page *page, const struct summary *summary)
{
    const struct trace_process *sum = &summary->sum;
    const struct thread_usage *usage = &sum->span.usage;
    const struct gc_meter *gc = &sum->span.counts.gc;
    size_t processes = summary->trace->processes.count;
    if (processes > 1)
        page_line(page, STYLE_HEADING, "%zu processes, %s; the first is PID %d: %s", processes,
                  figure_seconds(sum->span.seconds).text, sum->span.pid, sum->command);
    else
        page_line(page, STYLE_HEADING, "PID %d, Ruby %s, %s: %s", sum->span.pid, sum->ruby_version,
                  figure_seconds(sum->span.seconds).text, sum->command);
    page_paragraph(
        page, STYLE_PLAIN, "CPU %s (%s user, %s system). RSS %s (%s).",
        figure_time(usage->cpu_nanoseconds).text, figure_time(usage->user_microseconds * 1000).text,
        figure_time(usage->system_microseconds * 1000).text, figure_bytes(sum->rss_after).text,
        figure_change(sum->rss_before, sum->rss_after, figure_bytes).text);
    page_paragraph(page, STYLE_PLAIN, "Page faults: %s minor, %s major. Disk: %s read, %s written.",
                   figure_count(usage->minor_faults).text, figure_count(usage->major_faults).text,
                   figure_bytes(usage->blocks_in * DISK_BLOCK_BYTES).text,
                   figure_bytes(usage->blocks_out * DISK_BLOCK_BYTES).text);
    page_paragraph(page, STYLE_PLAIN, "GC: %s run%s (%s major), %s in %s pause%s, the longest %s.",
                   figure_count(gc->runs).text, plural(gc->runs), figure_count(sum->major_gcs).text,
                   figure_time(gc->ticks).text, figure_count(gc->pauses).text, plural(gc->pauses),
                   figure_time(gc->longest).text);
    put_clients(page, sum->span.clients);
    VEC_EACH (warning, &summary->trace->notes->warnings)
        page_paragraph(page, STYLE_WARNING, "Warning: %s", warning->message);
}

static void put_objects(struct page *page, struct trace_counts counts)
{
    uint64_t total = trace_objects(&counts);
    char heading[64];
    (void)snprintf(heading, sizeof(heading), "Objects (%s created)", figure_count(total).text);
    struct table table = BEGIN_TABLE(page, heading, "Created", "Share", "Type");
    for (;;) {
        size_t most = 0;
        for (size_t type = 0; type < OBJECT_TYPES; type++)
            most = counts.objects[type] > counts.objects[most] ? type : most;
        if (!counts.objects[most])
            break;
        put_figure(&table, figure_count(counts.objects[most]));
        put_figure(&table, figure_share((double)counts.objects[most] / (double)total));
        table_cell(&table, "%s", object_type_names[most] ? object_type_names[most] : "other");
        counts.objects[most] = 0;
    }
    table_print(&table);
}

static void put_name(struct table *table, const char *name, const struct meter *meter)
{
    if (unfinished(meter))
        table_cell(table, "%s (%s unfinished)", name, figure_count(unfinished(meter)).text);
    else
        table_cell(table, "%s", name);
}

static void put_function(struct table *table, const struct tracer *tracer, struct meter total)
{
    put_figure(table, figure_count(total.calls));
    put_figure(table, tracer_counts_bytes(tracer) ? figure_bytes(total.bytes) : (struct figure){0});
    if (tracer->group == GROUP_MEMORY) {
        table_cell(table, "%s", tracer->name);
        return;
    }
    put_figure(table, figure_time(total.ticks));
    put_figure(table, figure_count(total.failures));
    put_name(table, tracer->name, &total);
}

static void put_queries(struct table *table, const struct meter *kinds)
{
    for (size_t kind = 0; kind < QUERY_KINDS; kind++) {
        if (!kinds[kind].calls)
            continue;
        put_figure(table, figure_count(kinds[kind].calls));
        put_figure(table, figure_time(kinds[kind].ticks));
        put_name(table, query_kind_names[kind], &kinds[kind]);
    }
}

static void put_cache_command(struct table *table, const char *name, struct meter total,
                              const struct meter *responses)
{
    char text[CACHE_RESPONSES * 48], *end = stpcpy(text, name);
    const char *separator = ":";
    for (size_t i = 0; i < CACHE_RESPONSES; i++) {
        if (responses[i].returns) {
            end += sprintf(end, "%s %s %s", separator, figure_count(responses[i].returns).text,
                           cache_response_names[i]);
            separator = ",";
        }
    }
    put_figure(table, figure_count(total.calls));
    put_figure(table, figure_time(total.ticks));
    put_name(table, text, &total);
}

static struct table begin_group(struct page *page, enum tracer_group group)
{
    switch (group) {
    case GROUP_MEMORY:
        return BEGIN_TABLE(page, "Memory", "Calls", "Asked for", "Function");
    case GROUP_FD:
        return BEGIN_TABLE(page, "I/O", "Calls", "Bytes", "Time", "Errors", "Function");
    case GROUP_MEMCACHE:
        return BEGIN_TABLE(page, "Memcached", "Calls", "Time", "Command");
    default:
        return BEGIN_TABLE(page, group == GROUP_MYSQL ? "MySQL" : "PostgreSQL", "Queries", "Time",
                           "Kind");
    }
}

static void put_group(struct page *page, enum tracer_group group, const struct trace_counts *counts)
{
    struct table table = begin_group(page, group);
    EACH_TRACER (tracer) {
        const struct meter total = tracer_total(tracer, counts);
        const struct meter *parts = &counts->meters[tracer_meter(tracer)];
        if (tracer->group != group || !total.calls)
            continue;
        if (group == GROUP_MEMCACHE)
            put_cache_command(&table, tracer->name, total, parts);
        else if (group >= GROUP_MYSQL)
            put_queries(&table, parts);
        else
            put_function(&table, tracer, total);
    }
    table_print(&table);
}

static struct figure heading_count(const struct endpoint_list *list, size_t shown)
{
    struct figure figure = {0};
    if (shown < list->count)
        (void)snprintf(figure.text, sizeof(figure.text), " (%u of %u)", (unsigned)shown,
                       (unsigned)list->count);
    return figure;
}

static struct figure figure_mean_queries(const struct endpoint *endpoint)
{
    struct figure mean;
    (void)snprintf(mean.text, sizeof(mean.text), "%.1f",
                   (double)endpoint->queries / (double)endpoint->requests);
    if (endpoint->queries && !strcmp(mean.text, "0.0"))
        return (struct figure){">0"};
    return figure_queries(mean, !endpoint->queries, !endpoint->misses_queries);
}

static void put_allocating(struct page *page, const struct endpoint_list *list, size_t shown)
{
    char heading[96];
    (void)snprintf(heading, sizeof(heading), "Endpoints, by objects allocated%s",
                   heading_count(list, shown).text);
    struct table table = BEGIN_TABLE(page, heading, "Objects", "Requests", "Each: objects",
                                     "malloc", "time", "GC", "queries", "Endpoint");
    for (const struct endpoint *each = list->items; each < list->items + shown; each++) {
        double requests = (double)each->requests;
        put_figure(&table, figure_count(each->objects));
        put_figure(&table, figure_count(each->requests));
        put_figure(&table, figure_count(each->objects / each->requests));
        put_figure(&table, figure_bytes(each->malloc_bytes / each->requests));
        put_figure(&table, figure_seconds(each->seconds / requests));
        put_figure(&table, figure_seconds(each->gc_seconds / requests));
        put_figure(&table, figure_mean_queries(each));
        table_cell(&table, "%s", each->name);
    }
    table_print(&table);
}

static void put_retaining(struct page *page, const struct endpoint_list *list, size_t shown)
{
    char heading[96];
    (void)snprintf(heading, sizeof(heading), "Endpoints, by what has survived two GCs%s",
                   heading_count(list, shown).text);
    struct table table =
        BEGIN_TABLE(page, heading, "Bytes", "Objects", "Each: bytes", "objects", "Endpoint");
    for (const struct endpoint *each = list->items; each < list->items + shown; each++) {
        put_figure(&table, figure_bytes(each->retained_bytes));
        put_figure(&table, figure_count(each->retained));
        put_figure(&table, figure_bytes(each->retained_bytes / each->requests));
        table_cell(&table, "%.1f", (double)each->retained / (double)each->requests);
        table_cell(&table, "%s", each->name);
    }
    table_print(&table);
}

static void put_processes(struct page *page, const struct trace *trace)
{
    struct table table =
        BEGIN_TABLE(page, "Processes", "PID", "CPU", "Objects", "malloc", "GC", "RSS", "Command");
    VEC_EACH (process, &trace->processes) {
        const struct trace_counts *counts = &process->span.counts;
        table_cell(&table, "%d", process->span.pid);
        put_figure(&table, figure_time(process->span.usage.cpu_nanoseconds));
        put_figure(&table, figure_count(trace_objects(counts)));
        put_figure(&table, figure_bytes(group_total(GROUP_MEMORY, counts).bytes));
        put_figure(&table, figure_time(counts->gc.ticks));
        put_figure(&table, figure_change(process->rss_before, process->rss_after, figure_bytes));
        table_cell(&table, "%s", process->command);
    }
    table_print(&table);
}

struct error *write_summary_text(FILE *file, const struct summary *summary,
                                 const struct report_options *options)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    const struct trace_counts *counts = &summary->sum.span.counts;
    if (summary->trace->requests)
        page_blank(&page);
    put_overview(&page, summary);
    if (summary->trace->processes.count > 1)
        put_processes(&page, summary->trace);
    if (trace_objects(counts))
        put_objects(&page, *counts);
    for (enum tracer_group group = 0; group < GROUP_COUNT; group++)
        if (group_total(group, counts).calls)
            put_group(&page, group, counts);
    if (summary->by_objects.count)
        put_allocating(&page, &summary->by_objects, endpoints_shown(&summary->by_objects, options));
    if (summary->by_retained.count)
        put_retaining(&page, &summary->by_retained,
                      endpoints_shown(&summary->by_retained, options));
    return page_finish(&page);
}
