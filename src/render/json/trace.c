/* JSON for a trace: its summary, and a line for each request. */
#include "../formats.h"
#include "memattach/base/text.h"
#include "memattach/model/json_stream.h"

#include <string.h>

static json_t *json_seconds(uint64_t nanoseconds)
{
    return json_real(trace_seconds(nanoseconds));
}

static json_t *json_objects(const struct trace_counts *counts)
{
    json_t *types = json_object();
    for (size_t type = 0; type < OBJECT_TYPES; type++)
        if (counts->objects[type] && object_type_names[type])
            types = json_with(types, object_type_names[type], json_count(counts->objects[type]));
    return json_pack("{soso}", "created", json_count(trace_objects(counts)), "types", types);
}

static json_t *json_gc(const struct gc_meter *gc)
{
    return json_pack("{sosososo}", "calls", json_count(gc->runs), "seconds",
                     json_seconds(gc->ticks), "pauses", json_count(gc->pauses),
                     "longest_pause_seconds", json_seconds(gc->longest));
}

static json_t *json_timed(const char *key, const struct meter *meter)
{
    json_t *json = json_with(json_with(json_object(), key, json_count(meter->calls)), "seconds",
                             json_seconds(meter->ticks));
    return meter_unfinished(meter)
               ? json_with(json, "unfinished", json_count(meter_unfinished(meter)))
               : json;
}

/* A 0 would claim that nothing was called, where calls are not watched. */
static json_t *json_total(const char *key, const struct meter *total, bool is_watched)
{
    return is_watched || total->calls ? json_timed(key, total)
                                      : json_pack("{snsn}", key, "seconds");
}

static json_t *json_database(const struct meter *total, const struct meter *kinds, bool is_watched)
{
    json_t *types = json_object();
    for (size_t kind = 0; kind < QUERY_KINDS; kind++)
        if (kinds[kind].calls)
            types = json_with(types, query_kind_names[kind], json_timed("queries", &kinds[kind]));
    return json_with(json_total("queries", total, is_watched), "types", types);
}

static json_t *json_cache_command(const struct meter *total, const struct meter *responses,
                                  bool is_watched)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < CACHE_RESPONSES; i++)
        if (responses[i].returns)
            counts = json_with(counts, cache_response_names[i], json_count(responses[i].returns));
    return json_with(json_total("calls", total, is_watched), "responses", counts);
}

static json_t *json_tracer(const struct tracer *tracer, const struct trace_span *span)
{
    const struct trace_counts *counts = &span->counts;
    bool is_watched = !clients_miss_group(span->clients, tracer->group);
    const struct meter total = tracer_total(tracer, counts);
    const struct meter *parts = &counts->meters[tracer_meter(tracer)];
    if (tracer->group == GROUP_MEMCACHE)
        return json_cache_command(&total, parts, is_watched);
    if (tracer->group >= GROUP_MYSQL)
        return json_database(&total, parts, is_watched);
    json_t *json =
        tracer->group == GROUP_FD
            ? json_with(json_timed("calls", &total), "errors", json_count(total.failures))
            : json_with(json_object(), "calls", json_count(total.calls));
    return tracer_counts_bytes(tracer) ? json_with(json, "bytes", json_count(total.bytes)) : json;
}

static json_t *json_group(enum tracer_group group, const struct trace_span *span)
{
    /* A database's one tracer is its group. */
    EACH_TRACER (tracer)
        if (tracer->group == group && !strcmp(tracer->name, group_names[group]))
            return json_tracer(tracer, span);
    json_t *json = json_object();
    EACH_TRACER (tracer)
        if (tracer->group == group)
            json = json_with(json, tracer->name, json_tracer(tracer, span));
    return json;
}

static json_t *json_resources(const struct thread_usage *usage, enum usage_detail detail)
{
    json_t *json = json_object();
    if (detail >= USAGE_CPU_TIME)
        json = json_with(json, "cpu_seconds", json_seconds(usage->cpu_nanoseconds));
    if (detail >= USAGE_OF_PROCESS)
        json = json_joined(
            json, json_pack("{sosososososo}", "user_seconds",
                            json_seconds(usage->user_microseconds * 1000), "system_seconds",
                            json_seconds(usage->system_microseconds * 1000), "minor_faults",
                            json_count(usage->minor_faults), "major_faults",
                            json_count(usage->major_faults), "disk_read_bytes",
                            json_count(usage->blocks_in * DISK_BLOCK_BYTES), "disk_written_bytes",
                            json_count(usage->blocks_out * DISK_BLOCK_BYTES)));
    if (detail >= USAGE_OF_THREAD)
        json = json_joined(
            json, json_pack("{soso}", "voluntary_switches", json_count(usage->voluntary_switches),
                            "involuntary_switches", json_count(usage->involuntary_switches)));
    return json;
}

static json_t *json_clients(struct clients clients)
{
    json_t *watched = json_array(), *unwatched = json_array();
    for (enum tracer_group group = GROUP_MYSQL; group < GROUP_COUNT; group++)
        if (clients_is_hooked(clients, group))
            watched = json_appended(watched, json_string(group_names[group]));
    for (size_t i = 0; clients_unwatched(clients, i); i++)
        unwatched = json_appended(unwatched, json_string(clients_unwatched(clients, i)->name));
    return json_pack("{soso}", "watched", watched, "unwatched", unwatched);
}

static json_t *json_span(const struct trace_span *span)
{
    json_t *json = json_pack("{sisoso}", "pid", span->pid, "objects", json_objects(&span->counts),
                             "gc", json_gc(&span->counts.gc));
    for (enum tracer_group group = 0; group < GROUP_COUNT; group++)
        json = json_with(json, group_names[group], json_group(group, span));
    json = json_with(json, "clients", json_clients(span->clients));
    return json_with(json, "resources", json_resources(&span->usage, span->usage_detail));
}

struct error *write_request_json(FILE *file, const struct trace_request *request)
{
    AUTO_FREE char *line = text_to_utf8(request->line, request->line_length);
    if (!line)
        return error_no_memory();
    size_t method = strcspn(line, " ");
    json_t *about = json_pack("{ss%sssfsfsosb}", "method", line, method, "path",
                              line + method + (line[method] != '\0'), "seconds",
                              request->span.seconds, "started_at", request->span.started_at,
                              "thread", json_count(request->thread), "partial", request->partial);
    about = json_joined(about, json_pack("{sssssoso}", "kind", request->is_job ? "job" : "request",
                                         "name", request->name, "allocated_total_bytes",
                                         json_count(request->allocated_bytes), "peak_total_bytes",
                                         json_count(request->peak_bytes)));
    struct json_stream stream = {.file = file};
    json_stream_put(&stream, NULL,
                    json_joined(json_pack("{so}", "request", about), json_span(&request->span)));
    return json_stream_finish(&stream);
}

static json_t *json_process(const struct trace_process *process)
{
    const struct trace_span *span = &process->span;
    json_auto_t *json = json_joined(
        json_pack("{s{so}sosfsfsf}", "ruby", "version", json_text(process->ruby_version), "command",
                  json_text(process->command), "started_at", span->started_at, "duration_seconds",
                  span->seconds, "longest_pause_seconds", process->longest_pause_seconds),
        json_span(span));
    json_auto_t *more = json_pack(
        "{s{so}s{so}s{soso}}", "objects", "vm_allocated", json_count(process->vm_allocated), "gc",
        "major", json_count(process->major_gcs), "resources", "rss_bytes_before",
        json_count(process->rss_before), "rss_bytes_after", json_count(process->rss_after));
    return json_object_update_recursive(json, more) ? NULL : json_incref(json);
}

static json_t *json_endpoint(const struct endpoint *endpoint)
{
    bool has_queries = endpoint->queries || !endpoint->has_unwatched_client;
    json_t *json =
        json_pack("{sososfsfsosososososfsososb}", "endpoint", json_text(endpoint->name), "requests",
                  json_count(endpoint->requests), "seconds", endpoint->seconds, "longest_seconds",
                  endpoint->longest_seconds, "objects", json_count(endpoint->objects), "live",
                  json_count(endpoint->live), "retained", json_count(endpoint->retained),
                  "retained_bytes", json_count(endpoint->retained_bytes), "malloc_bytes",
                  json_count(endpoint->malloc_bytes), "gc_seconds", endpoint->gc_seconds, "queries",
                  has_queries ? json_count(endpoint->queries) : json_null(), "query_seconds",
                  has_queries ? json_real(endpoint->query_seconds) : json_null(),
                  "all_queries_watched", !endpoint->misses_queries);
    return json_joined(json,
                       json_pack("{sssoso}", "kind", endpoint->is_job ? "job" : "request",
                                 "allocated_total_bytes", json_count(endpoint->allocated_bytes),
                                 "largest_peak_bytes", json_count(endpoint->largest_peak_bytes)));
}

/* The endpoints that --top lets through in any order. */
static void put_endpoints(struct json_stream *stream, const struct trace_summary *summary,
                          const struct report_options *options)
{
    json_stream_put(stream, "requests", json_count(summary->trace->requests));
    json_stream_open(stream, "endpoints", '[');
    size_t retaining = rows_shown(options, summary->by_retained.count), rank = 0;
    VEC_EACH (endpoint, &summary->by_objects) {
        bool shown = rank++ < rows_shown(options, summary->by_objects.count);
        for (size_t i = 0; i < retaining && !shown; i++)
            shown = summary->by_retained.items[i].name == endpoint->name;
        for (size_t i = 0; i < rows_shown(options, summary->by_bytes.count) && !shown; i++)
            shown = summary->by_bytes.items[i].name == endpoint->name;
        if (shown)
            json_stream_put(stream, NULL, json_endpoint(endpoint));
    }
    json_stream_close(stream, ']');
}

struct error *write_trace_json(FILE *file, const struct trace_summary *summary,
                               const struct report_options *options)
{
    const struct trace *trace = summary->trace;
    struct json_stream stream = json_stream_begin_report(file, "trace");
    json_stream_put_members(&stream, json_process(&summary->sum));
    if (trace->wants_requests)
        put_endpoints(&stream, summary, options);
    if (trace->processes.count > 1)
        JSON_STREAM_LIST(&stream, "processes", process, &trace->processes, json_process(process));
    JSON_STREAM_LIST(&stream, "warnings", warning, &trace->notes->warnings,
                     json_warning(warning->code, warning->message));
    return json_stream_end_report(&stream);
}
