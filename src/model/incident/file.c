/* Saves an incident as JSON, and loads one, with a check of every value. */
#include "../json/report_file.h"
#include "../verdict/schema.h"
#include "memattach/base/gzip.h"
#include "memattach/base/scope.h"
#include "memattach/model/incident.h"

#include <string.h>

#define PEEK_BYTES 1024

static const struct member incident_members[] = {
    NEEDED(incident, pid, MEMBER_PID),
    NEEDED(incident, time, MEMBER_SECONDS),
    NEEDED(incident, rss_before_bytes, MEMBER_COUNT),
    NEEDED(incident, rss_peak_bytes, MEMBER_COUNT),
    OPTIONAL(incident, rss_after_bytes, MEMBER_COUNT),
    OPTIONAL(incident, rise_seconds, MEMBER_SECONDS),
    OPTIONAL(incident, limit_bytes, MEMBER_COUNT),
    OPTIONAL(incident, cgroup_used_bytes, MEMBER_COUNT),
    OPTIONAL(incident, signal, MEMBER_SMALL),
    OPTIONAL(incident, out_of_memory, MEMBER_FLAG),
    OPTIONAL(incident, skipped_before, MEMBER_COUNT),
    OPTIONAL(incident, command, MEMBER_TEXT),
    OPTIONAL(incident, directory, MEMBER_TEXT),
    OPTIONAL(incident, ruby_version, MEMBER_TEXT),
    OPTIONAL(incident, cgroup, MEMBER_TEXT),
    OPTIONAL(incident, sampled, MEMBER_FLAG),
    OPTIONAL(incident, explained_bytes, MEMBER_COUNT),
    OPTIONAL(incident, largest_run_peak_bytes, MEMBER_COUNT),
    {0}};

static const struct member line_members[] = {NEEDED(incident_cause, file, MEMBER_TEXT),
                                             NEEDED(incident_cause, line, MEMBER_SMALL),
                                             OPTIONAL(incident_cause, method, MEMBER_TEXT),
                                             NEEDED(incident_cause, bytes, MEMBER_COUNT),
                                             {0}};

static const struct member run_members[] = {NEEDED(incident_run, name, MEMBER_TEXT),
                                            NEEDED(incident_run, bytes, MEMBER_COUNT),
                                            OPTIONAL(incident_run, seconds, MEMBER_SECONDS),
                                            {0}};

static const struct member reading_members[] = {
    NEEDED(incident_moment, time, MEMBER_SECONDS),
    NEEDED(incident_moment, rss_bytes, MEMBER_COUNT),
    OPTIONAL(incident_moment, least_rss_bytes, MEMBER_COUNT),
    OPTIONAL(incident_moment, live_bytes, MEMBER_COUNT),
    OPTIONAL(incident_moment, allocated, MEMBER_COUNT),
    OPTIONAL(incident_moment, gcs, MEMBER_COUNT),
    OPTIONAL(incident_moment, major_gcs, MEMBER_COUNT),
    {0}};

static json_t *json_cause(const struct incident_cause *cause)
{
    json_t *json = json_with(members_to_json(line_members, cause), "context",
                             cause->context ? json_text(cause->context) : json_null());
    return json_with(json, "stack",
                     JSON_LIST(frame, &cause->stack, members_to_json(stack_frame_members, frame)));
}

static json_t *json_run(const struct incident_run *run)
{
    return json_joined(json_pack("{ss}", "kind", run->is_job ? "job" : "request"),
                       members_to_json(run_members, run));
}

static json_t *json_memory(const struct memory_parts *parts)
{
    return parts->rss_bytes ? memory_to_json(parts) : json_null();
}

struct error *incident_save(FILE *file, const struct incident *incident, const char *summary)
{
    struct json_stream stream = json_stream_begin_report(file, "incident");
    json_stream_put(&stream, "trigger", json_string(trigger_names[incident->trigger]));
    json_stream_put(&stream, "summary", json_text(summary));
    json_stream_put_members(&stream, members_to_json(incident_members, incident));
    JSON_STREAM_LIST(&stream, "causes", cause, &incident->causes, json_cause(cause));
    JSON_STREAM_LIST(&stream, "under_way", run, &incident->under_way, json_run(run));
    JSON_STREAM_LIST(&stream, "recent", run, &incident->recent, json_run(run));
    json_stream_put(&stream, "memory_before", json_memory(&incident->memory_before));
    json_stream_put(&stream, "memory_after", json_memory(&incident->memory_after));
    JSON_STREAM_LIST(&stream, "warnings", warning, &incident->warnings,
                     members_to_json(warning_members, warning));
    JSON_STREAM_LIST(&stream, "timeline", moment, &incident->timeline,
                     members_to_json(reading_members, moment));
    json_stream_put(&stream, "leaks",
                    incident->saved_verdict ? json_incref(incident->saved_verdict) : json_null());
    return json_stream_end_report(&stream);
}

/* A tool such as jq may have sorted the members. */
bool incident_file_is_next(gzFile file)
{
    char start[PEEK_BYTES];
    const char *at = gzip_peek(file, start, sizeof(start));
    int end = 0;
    (void)sscanf(at, "{ \"report\" : \"incident\"%n", &end);
    (void)sscanf(at, "{ \"causes\" :%n", &end);
    return end;
}

static struct error *read_causes(const json_t *saved, struct incident *incident)
{
    const json_t *item, *saved_frame;
    EACH_ITEM (item, saved, "causes") {
        TRY_APPEND(cause, &incident->causes);
        const json_t *context = json_object_get(item, "context");
        cause->method = "";
        TRY(members_from_json(line_members, item, &incident->strings, cause));
        if (context && !json_is_null(context))
            TRY(error_prefix(text_from_json(context, &incident->strings, &cause->context),
                             "\"context\" "));
        EACH_ITEM (saved_frame, item, "stack") {
            TRY_APPEND(frame, &cause->stack);
            frame->label = frame->method = frame->file = "";
            TRY(members_from_json(stack_frame_members, saved_frame, &incident->strings, frame));
        }
    }
    return NULL;
}

static struct error *read_runs(const json_t *saved, const char *key, struct intern_table *strings,
                               struct incident_runs *runs)
{
    const json_t *item;
    EACH_ITEM (item, saved, key) {
        TRY_APPEND(run, runs);
        run->is_job = !strcmp(text_at(item, "kind"), "job");
        TRY(members_from_json(run_members, item, strings, run));
    }
    return NULL;
}

static struct error *read_memory(const json_t *saved, const char *key, struct memory_parts *parts)
{
    const json_t *object = json_object_get(saved, key);
    return memory_from_json(json_is_null(object) ? NULL : object, parts);
}

static struct error *read_lists(const json_t *saved, struct incident *incident)
{
    const json_t *item;
    TRY(read_causes(saved, incident));
    TRY(read_runs(saved, "under_way", &incident->strings, &incident->under_way));
    TRY(read_runs(saved, "recent", &incident->strings, &incident->recent));
    EACH_ITEM (item, saved, "timeline") {
        TRY_APPEND(moment, &incident->timeline);
        TRY(members_from_json(reading_members, item, NULL, moment));
        if (incident->timeline.count > 1 && moment->time < moment[-1].time)
            return error_new("\"timeline\" is not in order of time");
    }
    EACH_ITEM (item, saved, "warnings") {
        TRY_APPEND(warning, &incident->warnings);
        TRY(members_from_json(warning_members, item, &incident->strings, warning));
    }
    return NULL;
}

static struct error *read_incident(const json_t *saved, struct incident *incident)
{
    json_t *verdict = json_object_get(saved, "leaks");
    incident->command = incident->directory = incident->ruby_version = incident->cgroup = "";
    incident->sampled = true;
    TRY(read_choice(saved, "trigger", trigger_names, TRIGGERS, &incident->trigger));
    TRY(members_from_json(incident_members, saved, &incident->strings, incident));
    TRY(read_lists(saved, incident));
    TRY(read_memory(saved, "memory_before", &incident->memory_before));
    TRY(read_memory(saved, "memory_after", &incident->memory_after));
    return json_is_object(verdict) ? incident_set_verdict(incident, verdict) : NULL;
}

struct error *incident_load(gzFile file, struct incident *incident)
{
    json_auto_t *saved = NULL;
    TRY(report_file_parse(file, "incident", &saved));
    return error_prefix(read_incident(saved, incident), "cannot read the incident: ");
}
