#include "leaks.h"
#include "memattach/model/profile_schema.h"

#include <math.h>
#include <string.h>

static const char *const outcomes[] = {[OUTCOME_CLEAN] = "clean",
                                       [OUTCOME_INCONCLUSIVE] = "inconclusive",
                                       [OUTCOME_GROWING] = "growing"};

const char *heap_report_outcome(enum outcome outcome)
{
    return outcomes[outcome];
}

const char *status_name(const struct finding *finding)
{
    return finding->status == FINDING_GROWING ? "growing"
           : finding->status == FINDING_CHURN ? "churn"
                                              : "bounded";
}

double explained_share(const struct verdict *verdict)
{
    return MAX(0, MIN(verdict->explained_per_minute / verdict->rss_per_minute, 1));
}

static json_t *json_amounts(uint64_t objects, uint64_t bytes, double objects_per_minute,
                            double bytes_per_minute)
{
    return json_pack("{sfsfsoso}", "bytes_per_minute", round(bytes_per_minute),
                     "objects_per_minute", round(objects_per_minute), "bytes", json_count(bytes),
                     "objects", json_count(objects));
}

static json_t *json_parts(const struct finding_parts *parts, bool is_native)
{
    json_t *list = json_array();
    VEC_EACH (part, parts) {
        json_t *site = json_site(part->file, part->line, part->class_name);
        if (is_native)
            site = json_joined(site, caller_to_json(part->class_name));
        list = json_appended(list, json_joined(site, json_amounts(part->objects, part->bytes,
                                                                  part->objects_per_minute,
                                                                  part->bytes_per_minute)));
    }
    return list;
}

static json_t *json_stack(const struct profile *profile, const struct profile_stack *stack)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = &profile->frames.items[frames[i]];
        list = json_appended(
            list, json_pack("{sososo}", "method", json_text(profile_frame_name(frame)), "file",
                            json_text(frame->file), "line", json_count(frame->line)));
    }
    return list;
}

static double seconds_into(const struct verdict *verdict, double time)
{
    return round(MAX(time - verdict->evidence->started, 0) * 1e3) / 1e3;
}

static json_t *json_histories(const struct verdict *verdict, const struct finding *finding)
{
    json_t *list = json_array();
    VEC_EACH (history, &finding->histories) {
        json_t *sizes = json_array();
        for (size_t i = 0; i < history->clock.count; i++)
            sizes = json_appended(sizes, json_pack("{sfso}", "seconds",
                                                   seconds_into(verdict, history->clock.seconds[i]),
                                                   "bytes", json_count(history->bytes[i])));
        list = json_appended(list, json_pack("{siso}", "pid", history->pid, "history", sizes));
    }
    return list;
}

static json_t *json_finding(const struct verdict *verdict, const struct finding *finding)
{
    json_t *pids = json_array();
    VEC_EACH (pid, &finding->pids)
        pids = json_appended(pids, json_integer(*pid));
    json_t *holder = finding->has_holder
                         ? json_owned_text(paths_holder(&verdict->evidence->paths, finding->path))
                         : json_null();
    json_t *json =
        json_joined(json_pack("{sssbso}", "status", status_name(finding), "settled",
                              finding->status != FINDING_UNSETTLED, "holder", holder),
                    json_amounts(finding->objects, finding->bytes, finding->objects_per_minute,
                                 finding->bytes_per_minute));
    if (finding->has_holder)
        json = json_joined(json,
                           json_pack("{sososssf}", "holder_class", json_text(finding->holder_class),
                                     "length", json_count(finding->length), "length_unit",
                                     finding->is_text ? "bytes" : "entries", "length_per_minute",
                                     round(finding->length_per_minute)));
    if (!finding->has_holder && !finding->path)
        json = json_joined(json, json_pack("{sb}", "spread", true));
    if (finding->status <= FINDING_UNSETTLED)
        json = json_joined(json, json_pack("{so}", "processes", json_histories(verdict, finding)));
    if (finding->is_native)
        json = json_joined(json, caller_to_json(finding->holder_class));
    if (finding->status == FINDING_CHURN)
        json = json_joined(
            json, json_pack("{sf}", "allocated_per_minute", round(finding->allocated_per_minute)));
    return json_joined(
        json, json_pack("{sosososo}", "pids", pids, "classes", json_parts(&finding->classes, false),
                        "sites", json_parts(&finding->sites, finding->is_native), "stack",
                        json_stack(finding_profile(verdict, finding), finding->stack)));
}

static json_t *json_process(const struct verdict_process *process)
{
    const struct series *series = process->series;
    return json_pack("{sisosssbsosososfsf}", "pid", series->pid, "command",
                     json_text(series->command), "verdict", outcomes[process->outcome], "idle",
                     process->idle, "allocated", json_count(series->allocated), "snapshots",
                     json_count(series->snapshots), "readings", json_count(series->count),
                     "longest_snapshot_pause_seconds", series->longest_pause,
                     "rss_bytes_per_minute", round(process->rss_per_minute));
}

static json_t *json_readings(const struct verdict *verdict, const struct series *series)
{
    json_t *list = json_array();
    for (const struct reading *at = series->readings; at < series->readings + series->count; at++)
        list = json_appended(list, json_pack("{sfsoso}", "seconds", seconds_into(verdict, at->time),
                                             "anonymous_rss_bytes", json_count(at->anon_bytes),
                                             "object_bytes", json_count(at->census.bytes)));
    return json_pack("{so}", "history", list);
}

/* With it, `memattach report` can say later all that the text report says now. */
static struct error *put_text(struct json_stream *stream, const struct verdict *verdict,
                              uint32_t top)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return error_no_memory();
    struct error *error = leaks_write_text(file, verdict, &(struct report_options){.top = top});
    if (fclose(file))
        error_keep_first(&error, error_no_memory());
    TRY(error);
    json_stream_open(stream, "text", '[');
    for (char *rest = text; rest && *rest;)
        json_stream_put(stream, NULL, json_text(strsep(&rest, "\n")));
    json_stream_close(stream, ']');
    return NULL;
}

static struct error *write_json(FILE *file, const struct verdict *verdict,
                                const struct report_options *options)
{
    struct json_stream stream = {.file = file};
    const struct profile *profile = verdict->profile;
    json_begin(&stream, "leaks");
    json_stream_put_members(&stream,
                            json_pack("{sssisf}", "verdict", outcomes[verdict->outcome], "pid",
                                      profile->pid, "duration_seconds", profile->duration_seconds));
    json_stream_put(
        &stream, "rss",
        json_pack("{sfsfso}", "bytes_per_minute", round(verdict->rss_per_minute),
                  "explained_bytes_per_minute", round(verdict->explained_per_minute),
                  "explained_share",
                  verdict->rss_per_minute > 0 ? json_real(explained_share(verdict)) : json_null()));
    json_stream_put(&stream, "directory", json_text(profile->directory));
    json_stream_put(
        &stream, "findings_left_out",
        json_count(verdict->findings.count - rows_shown(options, verdict->findings.count)));
    if (profile->memory.rss_bytes)
        json_stream_put(&stream, "memory", memory_to_json(&profile->memory));
    json_stream_open(&stream, "findings", '[');
    for (size_t i = 0; i < rows_shown(options, verdict->findings.count); i++)
        json_stream_put(&stream, NULL, json_finding(verdict, &verdict->findings.items[i]));
    json_stream_close(&stream, ']');
    json_stream_open(&stream, "processes", '[');
    VEC_EACH (process, &verdict->processes)
        json_stream_put(
            &stream, NULL,
            json_joined(json_process(process), json_readings(verdict, process->series)));
    json_stream_close(&stream, ']');
    json_stream_open(&stream, "notes", '[');
    VEC_EACH (note, &verdict->notes)
        json_stream_put(&stream, NULL, json_text(*note));
    json_stream_close(&stream, ']');
    json_stream_open(&stream, "warnings", '[');
    VEC_EACH (warning, &profile->warnings)
        json_stream_put(&stream, NULL, json_warning(warning->code, warning->message));
    json_stream_close(&stream, ']');
    TRY(put_text(&stream, verdict, options->top));
    return json_end(&stream);
}

struct error *heap_report_leaks(FILE *file, const struct verdict *verdict,
                                const struct report_options *options)
{
    return (options->format == REPORT_JSON ? write_json : leaks_write_text)(file, verdict, options);
}
