/* speedscope's own format, with one "sampled" profile for each measure. */
#include "formats.h"
#include "memattach/model/json_stream.h"

#include <string.h>

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* The first three are in the order of enum rows_order. */
static const struct {
    const char *name, *native_name, *unit;
} measures[] = {
    {"Objects allocated", "Malloc: blocks allocated", "none"},
    {"Live objects", "Malloc: live blocks", "none"},
    {"Live bytes", "Malloc: live bytes", "bytes"},
    {"Bytes allocated", "Malloc: bytes allocated", "bytes"},
};

/* speedscope tells frames apart by their index, so each name is written once. */
struct shared_frames {
    struct json_stream *stream;
    struct intern_table *names;
    struct VEC(uint32_t) of_frame, of_class, of_place; /* the last two by site */
    uint32_t cut, dropped;
    enum rows_grouping by;
    struct shown_stack shown;
};

/* Takes `name`, which is null without memory. `file` may be null. */
static struct error *share(struct shared_frames *shared, char *name, const char *file,
                           uint32_t line, uint32_t *index)
{
    AUTO_FREE char *owned = name;
    size_t known = shared->names->entries.count;
    if (!owned)
        return error_no_memory();
    TRY(intern(shared->names, owned, strlen(owned), index));
    if (*index == known)
        json_stream_put(
            shared->stream, NULL,
            file ? json_pack("{sssssI}", "name", owned, "file", file, "line", (json_int_t)line)
                 : json_pack("{ss}", "name", owned));
    return NULL;
}

static struct error *write_frames(struct shared_frames *shared, const struct profile *profile)
{
    uint32_t index = 0;
    VEC_EACH (frame, &profile->frames) {
        TRY(share(shared, title_of_frame(profile, frame), frame->is_c ? NULL : frame->file,
                  frame->line, &index));
        TRY(VEC_PUSH(&shared->of_frame, index));
    }
    VEC_EACH (site, &profile->sites) {
        TRY(share(shared, strdup(site->class_name), NULL, 0, &index));
        TRY(VEC_PUSH(&shared->of_class, index));
        TRY(share(shared, title_of_site(profile, site), site->file, site->line, &index));
        TRY(VEC_PUSH(&shared->of_place, index));
        if (shared->by == ROWS_BY_CONTEXT)
            TRY(share(shared, strdup(site->context ? site->context : PROFILE_NO_CONTEXT), NULL, 0,
                      &index));
    }
    if (shared->by == ROWS_BY_APP) {
        TRY(share(shared, strdup(NO_APPLICATION_LINE), NULL, 0, &index));
        TRY(share(shared, strdup(NO_STACK_TAKEN), NULL, 0, &index));
    }
    TRY(share(shared, strdup(CUT_FRAME), NULL, 0, &shared->cut));
    return share(shared, strdup(DROPPED_FRAME), NULL, 0, &shared->dropped);
}

static void shared_frames_deinit(struct shared_frames *shared)
{
    vec_deinit(&shared->of_frame);
    vec_deinit(&shared->of_class);
    vec_deinit(&shared->of_place);
    shown_stack_deinit(&shared->shown);
}

/* Null without memory. */
static json_t *sample_of(struct shared_frames *shared, const struct profile *profile,
                         const struct selected_path *path)
{
    size_t site = (size_t)(path->site - profile->sites.items);
    struct shown_stack *shown = &shared->shown;
    struct error *error = shown_stack_fill(shown, profile, path, shared->by);
    json_t *sample = error ? NULL : json_array();
    error_destroy(error);
    uint32_t root = 0;
    if (profile->dropped)
        sample = json_appended(sample, json_count(shared->dropped));
    if (shown->root && intern_find(shared->names, shown->root, strlen(shown->root), &root))
        sample = json_appended(sample, json_count(root));
    if (shown->is_cut)
        sample = json_appended(sample, json_count(shared->cut));
    if (shown->needs_site)
        sample = json_appended(sample, json_count(shared->of_place.items[site]));
    for (size_t i = shown->frames.count; i--;)
        sample = json_appended(sample, json_count(shared->of_frame.items[shown->frames.items[i]]));
    return json_appended(sample, json_count(shared->of_class.items[site]));
}

static void write_measure(struct shared_frames *shared, const struct selection *selection,
                          size_t measure, const char *name, const char *remarks)
{
    struct json_stream *stream = shared->stream;
    json_t *weights = json_array();
    uint64_t total = 0;
    json_stream_open(stream, NULL, '{');
    json_stream_put(stream, "type", json_string("sampled"));
    json_stream_put(stream, "name", json_sprintf("%s%s", name, remarks));
    json_stream_put(stream, "unit", json_string(measures[measure].unit));
    json_stream_open(stream, "samples", '[');
    VEC_EACH (path, &selection->paths) {
        uint64_t weight = counts_weight(&path->counts, (enum rows_order)measure);
        if (!weight)
            continue;
        json_stream_put(stream, NULL, sample_of(shared, selection->profile, path));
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

struct error *write_speedscope(FILE *file, const struct profile_view *view)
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
    AUTO(intern_deinit) struct intern_table names = {0};
    AUTO(shared_frames_deinit)
    struct shared_frames shared = {.stream = &stream, .names = &names, .by = view->options->by};
    AUTO(shared_frames_deinit) struct shared_frames native = shared;
    json_stream_open(&stream, "shared", '{');
    json_stream_open(&stream, "frames", '[');
    TRY(write_frames(&shared, profile));
    if (profile->native)
        TRY(write_frames(&native, profile->native));
    json_stream_close(&stream, ']');
    json_stream_close(&stream, '}');
    json_stream_open(&stream, "profiles", '[');
    for (size_t measure = 0; measure < COUNT_OF(measures); measure++)
        write_measure(&shared, &view->selection, measure, measures[measure].name, remarks);
    for (size_t measure = 0; profile->native && measure < COUNT_OF(measures); measure++)
        write_measure(&native, &view->native, measure, measures[measure].native_name, remarks);
    json_stream_close(&stream, ']');
    return json_stream_end_report(&stream);
}
