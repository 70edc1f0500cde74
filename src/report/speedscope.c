/* speedscope's own format, with one "sampled" profile for each measure. */
#include "formats.h"

#include "memattach/base/scope.h"
#include "memattach/profile/source.h"
#include "memattach/report/json_stream.h"

#include <string.h>

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* The first three are in the order of enum rows_order. */
static const struct {
    const char *name, *unit;
} measures[] = {
    {"Objects allocated", "none"},
    {"Live objects", "none"},
    {"Live bytes", "bytes"},
    {"Bytes allocated", "bytes"},
};

/* The shared frames are the profile's, then these two, then a class and a place for each site. */
enum {
    EXTRA_CUT,
    EXTRA_DROPPED,
    EXTRA_SITES
};

static uint64_t weight_of(const struct profile_counts *counts, size_t measure)
{
    return measure <= ROWS_MOST_BYTES ? rows_weight(counts, (enum rows_order)measure)
                                      : counts->allocated_bytes;
}

static json_t *frame_at(json_t *name, const char *file, uint32_t line)
{
    return json_pack("{sosssI}", "name", name, "file", file, "line", (json_int_t)line);
}

static void write_frames(struct json_stream *stream, const struct profile *profile)
{
    json_stream_open(stream, "shared", '{');
    json_stream_open(stream, "frames", '[');
    VEC_EACH (frame, &profile->frames)
        json_stream_put(stream, NULL,
                        frame_at(json_string(profile_frame_name(frame)), frame->file, frame->line));
    json_stream_put(stream, NULL, json_pack("{ss}", "name", CUT_FRAME));
    json_stream_put(stream, NULL, json_pack("{ss}", "name", DROPPED_FRAME));
    VEC_EACH (site, &profile->sites) {
        const char *path = source_of(site->file, profile->directory).short_path;
        json_stream_put(stream, NULL, json_pack("{ss}", "name", site->class_name));
        json_stream_put(stream, NULL,
                        frame_at(json_sprintf("%s:%u", path, site->line), site->file, site->line));
    }
    json_stream_close(stream, ']');
    json_stream_close(stream, '}');
}

static json_t *sample_of(const struct profile *profile, const struct selected_path *path)
{
    size_t count, extra = profile->frames.count;
    size_t class_frame = extra + EXTRA_SITES + 2 * (size_t)(path->site - profile->sites.items);
    const uint32_t *frames = profile_stack_frames(profile, path->stack, &count);
    json_t *sample = json_array();
    if (profile->dropped)
        sample = json_appended(sample, json_count(extra + EXTRA_DROPPED));
    if (path->stack && path->stack->cut)
        sample = json_appended(sample, json_count(extra + EXTRA_CUT));
    if (!count)
        sample = json_appended(sample, json_count(class_frame + 1));
    while (count--)
        sample = json_appended(sample, json_count(frames[count]));
    return json_appended(sample, json_count(class_frame));
}

static void write_measure(struct json_stream *stream, const struct view *view, size_t measure,
                          const char *remarks)
{
    json_t *weights = json_array();
    uint64_t total = 0;
    json_stream_open(stream, NULL, '{');
    json_stream_put(stream, "type", json_string("sampled"));
    json_stream_put(stream, "name", json_sprintf("%s%s", measures[measure].name, remarks));
    json_stream_put(stream, "unit", json_string(measures[measure].unit));
    json_stream_open(stream, "samples", '[');
    VEC_EACH (path, &view->selection.paths) {
        uint64_t weight = weight_of(&path->counts, measure);
        if (!weight)
            continue;
        json_stream_put(stream, NULL, sample_of(view->profile, path));
        weights = json_appended(weights, json_count(weight));
        total += weight;
    }
    json_stream_close(stream, ']');
    json_stream_put(stream, "weights", weights);
    json_stream_put(stream, "startValue", json_count(0));
    json_stream_put(stream, "endValue", json_count(total));
    json_stream_close(stream, '}');
}

/* The name of the current profile is the only text that speedscope always shows. */
static char *join_caveats(const struct caveats *caveats)
{
    size_t size = 1;
    VEC_EACH (caveat, caveats)
        size += strlen(" [warning: ]") + strlen(caveat->text);
    char *text = calloc(1, size), *end = text;
    VEC_EACH (caveat, caveats)
        if (text)
            end += sprintf(end, " [%s%s]", caveat->is_warning ? "warning: " : "", caveat->text);
    return text;
}

struct error *write_speedscope(FILE *file, const struct view *view)
{
    const struct profile *profile = view->profile;
    AUTO_FREE char *remarks = join_caveats(&view->caveats);
    if (!remarks)
        return error_no_memory();
    struct json_stream stream = {.file = file};
    json_stream_open(&stream, NULL, '{');
    json_stream_put(&stream, "$schema", json_string(SCHEMA));
    json_stream_put(&stream, "exporter", json_string("memattach@" MEMATTACH_VERSION));
    json_stream_put(&stream, "name", json_sprintf("PID %d: %s", profile->pid, profile->command));
    json_stream_put(&stream, "activeProfileIndex", json_count(view->options->sort));
    write_frames(&stream, profile);
    json_stream_open(&stream, "profiles", '[');
    for (size_t measure = 0; measure < COUNT_OF(measures); measure++)
        write_measure(&stream, view, measure, remarks);
    json_stream_close(&stream, ']');
    json_stream_close(&stream, '}');
    return json_stream_finish(&stream);
}
