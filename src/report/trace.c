/* The report on the totals of a trace. */
#include "memattach/report/views.h"

#include <string.h>

static struct figure figure_time(uint64_t nanoseconds)
{
    return figure_seconds(trace_seconds(nanoseconds));
}

static void add_clients(struct block *overview, struct clients clients)
{
    bool mysql = clients_is_hooked(clients, GROUP_MYSQL),
         postgres = clients_is_hooked(clients, GROUP_POSTGRES);
    if (mysql || postgres)
        add_block(overview, BLOCK_PARAGRAPH,
                  "Queries are watched in %s%s%s, and in no other client.", postgres ? "libpq" : "",
                  mysql && postgres ? " and " : "", mysql ? "MySQL's C library" : "");
    else
        add_block(overview, BLOCK_PARAGRAPH,
                  "Queries are not watched: no library calls libpq or MySQL's C library.");
}

static void add_overview(struct block *overview, const struct trace_summary *summary)
{
    const struct trace_process *sum = &summary->sum;
    const struct thread_usage *usage = &sum->span.usage;
    const struct gc_meter *gc = &sum->span.counts.gc;
    size_t processes = summary->trace->processes.count;
    struct figure seconds = figure_seconds(sum->span.seconds);
    struct block *title =
        processes > 1 ? add_block(overview, BLOCK_HEADLINE,
                                  "%zu processes, %s; the first is PID %d: ", processes,
                                  seconds.text, sum->span.pid)
                      : add_block(overview, BLOCK_HEADLINE, "PID %d, Ruby %s, %s: ", sum->span.pid,
                                  sum->ruby_version, seconds.text);
    title->detail = block_text(title, "%s", sum->command);
    add_block(
        overview, BLOCK_PARAGRAPH, "CPU %s (%s user, %s system). RSS %s (%s).",
        figure_time(usage->cpu_nanoseconds).text, figure_time(usage->user_microseconds * 1000).text,
        figure_time(usage->system_microseconds * 1000).text, figure_bytes(sum->rss_after).text,
        figure_change(sum->rss_before, sum->rss_after, figure_bytes).text);
    add_block(overview, BLOCK_PARAGRAPH,
              "Page faults: %s minor, %s major. Disk: %s read, %s written.",
              figure_count(usage->minor_faults).text, figure_count(usage->major_faults).text,
              figure_bytes(usage->blocks_in * DISK_BLOCK_BYTES).text,
              figure_bytes(usage->blocks_out * DISK_BLOCK_BYTES).text);
    add_block(overview, BLOCK_PARAGRAPH,
              "GC: %s run%s (%s major), %s in %s pause%s, the longest %s.",
              figure_count(gc->runs).text, plural(gc->runs), figure_count(sum->major_gcs).text,
              figure_time(gc->ticks).text, figure_count(gc->pauses).text, plural(gc->pauses),
              figure_time(gc->longest).text);
    add_clients(overview, sum->span.clients);
    VEC_EACH (warning, &summary->trace->notes->warnings)
        add_warning(overview, warning->message);
}

static void add_objects(struct block *root, struct trace_counts counts)
{
    uint64_t total = trace_objects(&counts);
    struct block *table =
        add_block(root, BLOCK_TABLE, "Objects (%s created)", figure_count(total).text);
    for (;;) {
        size_t most = 0;
        for (size_t type = 0; type < OBJECT_TYPES; type++)
            most = counts.objects[type] > counts.objects[most] ? type : most;
        if (!total || !counts.objects[most])
            return;
        table_row(table, false);
        cell_count(table, "Created", counts.objects[most]);
        cell_number(table, "Share", UNIT_SHARE, (double)counts.objects[most] / (double)total);
        cell_text(table, "Type", COLUMN_NAME, "%s",
                  object_type_names[most] ? object_type_names[most] : "other");
        counts.objects[most] = 0;
    }
}

static void cell_time(struct block *table, const char *title, uint64_t nanoseconds)
{
    cell_number(table, title, UNIT_SECONDS, trace_seconds(nanoseconds));
}

static void cell_name(struct block *table, const char *title, const char *name,
                      const struct meter *meter)
{
    if (meter_unfinished(meter))
        cell_text(table, title, COLUMN_NAME, "%s (%s unfinished)", name,
                  figure_count(meter_unfinished(meter)).text);
    else
        cell_text(table, title, COLUMN_NAME, "%s", name);
}

static void add_function(struct block *table, const struct tracer *tracer, struct meter total)
{
    const char *bytes = tracer->group == GROUP_MEMORY ? "Asked for" : "Bytes";
    table_row(table, false);
    cell_count(table, "Calls", total.calls);
    if (tracer_counts_bytes(tracer))
        cell_bytes(table, bytes, total.bytes);
    else
        cell_text(table, bytes, COLUMN_FIGURE, "%s", "");
    if (tracer->group == GROUP_MEMORY) {
        cell_text(table, "Function", COLUMN_NAME, "%s", tracer->name);
        return;
    }
    cell_time(table, "Time", total.ticks);
    cell_count(table, "Errors", total.failures);
    cell_name(table, "Function", tracer->name, &total);
}

static void add_queries(struct block *table, const struct meter *kinds)
{
    for (size_t kind = 0; kind < QUERY_KINDS; kind++) {
        if (!kinds[kind].calls)
            continue;
        table_row(table, false);
        cell_count(table, "Queries", kinds[kind].calls);
        cell_time(table, "Time", kinds[kind].ticks);
        cell_name(table, "Kind", query_kind_names[kind], &kinds[kind]);
    }
}

static void add_cache_command(struct block *table, const char *name, struct meter total,
                              const struct meter *responses)
{
    const char *text = name;
    for (size_t i = 0; i < CACHE_RESPONSES; i++)
        if (responses[i].returns)
            text = block_text(table, "%s%c %s %s", text, text == name ? ':' : ',',
                              figure_count(responses[i].returns).text, cache_response_names[i]);
    table_row(table, false);
    cell_count(table, "Calls", total.calls);
    cell_time(table, "Time", total.ticks);
    cell_name(table, "Command", text, &total);
}

static void add_group(struct block *root, enum tracer_group group,
                      const struct trace_counts *counts)
{
    static const char *const headings[GROUP_COUNT] = {[GROUP_MEMORY] = "Memory",
                                                      [GROUP_FD] = "I/O",
                                                      [GROUP_MYSQL] = "MySQL",
                                                      [GROUP_POSTGRES] = "PostgreSQL",
                                                      [GROUP_MEMCACHE] = "Memcached"};
    struct block *table = add_block(root, BLOCK_TABLE, "%s", headings[group]);
    EACH_TRACER (tracer) {
        const struct meter total = tracer_total(tracer, counts);
        const struct meter *parts = &counts->meters[tracer_meter(tracer)];
        if (tracer->group != group || !total.calls)
            continue;
        if (group == GROUP_MEMCACHE)
            add_cache_command(table, tracer->name, total, parts);
        else if (group >= GROUP_MYSQL)
            add_queries(table, parts);
        else
            add_function(table, tracer, total);
    }
}

static struct figure figure_mean_queries(const struct endpoint *endpoint)
{
    struct figure mean;
    (void)snprintf(mean.text, sizeof(mean.text), "%.1f",
                   (double)endpoint->queries / (double)endpoint->requests);
    if (endpoint->queries && !strcmp(mean.text, "0.0"))
        return (struct figure){">0"};
    return endpoint->misses_queries ? figure_at_least(mean, !endpoint->queries) : mean;
}

static void add_allocating(struct block *root, const struct endpoint_list *list,
                           const struct report_options *options)
{
    struct block *table = add_block(root, BLOCK_TABLE, "Endpoints, by objects allocated");
    size_t end = table_limit(table, rows_shown(options, list->count), list->count);
    for (size_t i = 0; i < end; i++) {
        const struct endpoint *each = &list->items[i];
        table_row(table, false);
        cell_count(table, "Objects", each->objects);
        cell_count(table, "Requests", each->requests);
        cell_count(table, "Each: objects", each->objects / each->requests);
        cell_bytes(table, "malloc", each->malloc_bytes / each->requests);
        cell_number(table, "time", UNIT_SECONDS, each->seconds / (double)each->requests);
        cell_number(table, "GC", UNIT_SECONDS, each->gc_seconds / (double)each->requests);
        cell_text(table, "queries", COLUMN_LABEL, "%s", figure_mean_queries(each).text);
        cell_text(table, "Endpoint", COLUMN_NAME, "%s", each->name);
    }
}

static void add_largest(struct block *root, const struct endpoint_list *list,
                        const struct report_options *options)
{
    struct block *table = add_block(root, BLOCK_TABLE, "Endpoints, by bytes allocated");
    size_t end = table_limit(table, rows_shown(options, list->count), list->count);
    for (size_t i = 0; i < end; i++) {
        const struct endpoint *each = &list->items[i];
        table_row(table, true);
        cell_bytes(table, "Bytes", each->allocated_bytes);
        cell_bytes(table, "Each", each->allocated_bytes / each->requests);
        cell_bytes(table, "Largest peak", each->largest_peak_bytes);
        cell_text(table, "Endpoint", COLUMN_NAME, "%s", each->name);
    }
}

static void add_retaining(struct block *root, const struct endpoint_list *list,
                          const struct report_options *options)
{
    struct block *table = add_block(root, BLOCK_TABLE, "Endpoints, by what has survived two GCs");
    size_t end = table_limit(table, rows_shown(options, list->count), list->count);
    for (size_t i = 0; i < end; i++) {
        const struct endpoint *each = &list->items[i];
        table_row(table, false);
        cell_bytes(table, "Bytes", each->retained_bytes);
        cell_count(table, "Objects", each->retained);
        cell_bytes(table, "Each: bytes", each->retained_bytes / each->requests);
        cell_text(table, "objects", COLUMN_LABEL, "%.1f",
                  (double)each->retained / (double)each->requests);
        cell_text(table, "Endpoint", COLUMN_NAME, "%s", each->name);
    }
}

static void add_processes(struct block *root, const struct trace *trace)
{
    struct block *table = add_block(root, BLOCK_TABLE, "Processes");
    VEC_EACH (process, &trace->processes) {
        const struct trace_counts *counts = &process->span.counts;
        table_row(table, false);
        cell_text(table, "PID", COLUMN_LABEL, "%d", process->span.pid);
        cell_time(table, "CPU", process->span.usage.cpu_nanoseconds);
        cell_count(table, "Objects", trace_objects(counts));
        cell_bytes(table, "malloc", group_total(GROUP_MEMORY, counts).bytes);
        cell_time(table, "GC", counts->gc.ticks);
        cell_number(table, "RSS", UNIT_BYTES_CHANGE,
                    (double)process->rss_after - (double)process->rss_before);
        cell_text(table, "Command", COLUMN_NAME, "%s", process->command);
    }
}

void view_trace(struct block *root, const struct trace_summary *summary,
                const struct report_options *options)
{
    add_overview(add_container(root, BLOCK_SUMMARY), summary);
    if (summary->trace->processes.count > 1)
        add_processes(root, summary->trace);
    add_objects(root, summary->sum.span.counts);
    for (enum tracer_group group = 0; group < GROUP_COUNT; group++)
        add_group(root, group, &summary->sum.span.counts);
    add_allocating(root, &summary->by_objects, options);
    add_largest(root, &summary->by_bytes, options);
    add_retaining(root, &summary->by_retained, options);
}
