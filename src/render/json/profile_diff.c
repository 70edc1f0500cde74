#include "../formats.h"
#include "memattach/analysis/changes.h"
#include "memattach/model/profile_schema.h"

struct comparison {
    struct json_stream stream;
    const struct selection *before, *after;
    enum rows_order order;
    bool is_native;
};

static json_t *difference(const struct profile_counts *from, const struct profile_counts *to)
{
    static const struct {
        const char *key;
        enum rows_order order;
    } measures[] = {{"allocated", ROWS_MOST_ALLOCATED},
                    {"live", ROWS_MOST_LIVE},
                    {"survived", ROWS_MOST_SURVIVORS},
                    {"live_bytes", ROWS_MOST_BYTES},
                    {"allocated_total_bytes", ROWS_MOST_ALLOCATED_BYTES},
                    {"live_total_bytes", ROWS_MOST_BYTES},
                    {"peak_total_bytes", ROWS_MOST_AT_PEAK}};
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        object = json_with(object, measures[i].key,
                           json_integer(growth_of(counts_weight(from, measures[i].order),
                                                  counts_weight(to, measures[i].order))));
    return json_with(object, "allocated_bytes",
                     json_integer(growth_of(from->allocated_bytes, to->allocated_bytes)));
}

static json_t *change_to_json(const struct change *change)
{
    static const struct profile_counts nothing;
    return json_pack("{sosososb}", "before", difference(&nothing, change->before), "after",
                     difference(&nothing, change->after), "change",
                     difference(change->before, change->after), "estimated", change->estimated);
}

static json_t *name_to_json(const struct profile *profile, const struct row *row,
                            enum rows_grouping by, bool is_native)
{
    if (is_native && by == ROWS_BY_CLASS)
        return caller_to_json(row->name);
    if (!row->site)
        return json_pack("{ss}",
                         by == ROWS_BY_CLASS     ? "class"
                         : by == ROWS_BY_GEM     ? "gem"
                         : by == ROWS_BY_CONTEXT ? "context"
                         : by == ROWS_BY_APP     ? "app_line"
                                                 : "file",
                         row->name);
    json_t *name =
        is_native ? native_site_to_json(row->site) : members_to_json(site_members, row->site);
    if (by == ROWS_BY_SITE)
        return name;
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, row->stack, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list =
            json_appended(list, members_to_json(frame_members, &profile->frames.items[frames[i]]));
    return json_with(name, "frames", list);
}

static struct error *put_changes(struct comparison *comparison, enum rows_grouping by)
{
    static const char *const keys[][ROWS_BY_DEFAULT] = {
        {"classes", "sites", "files", "gems", "contexts", "app_lines", "stacks"},
        {"native_callers", "native", "native_files", "native_gems", "native_contexts",
         "native_app_lines", "native_stacks"}};
    AUTO(changes_deinit) struct changes changes = {0};
    TRY(changes_init(&changes, comparison->before, comparison->after, by, comparison->order));
    json_stream_open(&comparison->stream, keys[comparison->is_native][by], '[');
    VEC_EACH (change, &changes.list) {
        const struct selection *side = change->is_gone ? comparison->before : comparison->after;
        json_t *name = name_to_json(side->profile, change->row, by, comparison->is_native);
        json_stream_put(&comparison->stream, NULL, json_joined(name, change_to_json(change)));
    }
    json_stream_close(&comparison->stream, ']');
    return NULL;
}

static struct error *put_tables(struct comparison *comparison, enum rows_grouping by)
{
    const struct selection *before = comparison->before, *after = comparison->after;
    struct change totals = {.before = &before->totals,
                            .after = &after->totals,
                            .estimated = before->estimated || after->estimated};
    json_stream_put(&comparison->stream, comparison->is_native ? "native_totals" : "totals",
                    change_to_json(&totals));
    TRY(put_changes(comparison, ROWS_BY_CLASS));
    TRY(put_changes(comparison, ROWS_BY_SITE));
    bool is_other = by != ROWS_BY_CLASS && by != ROWS_BY_SITE && by != ROWS_BY_DEFAULT;
    return is_other ? put_changes(comparison, by) : NULL;
}

static json_t *side_to_json(const struct profile_view *view)
{
    json_t *warnings = json_array(), *notes = json_array();
    VEC_EACH (caveat, &view->caveats) {
        json_t **list = caveat->is_warning ? &warnings : &notes;
        *list = json_appended(*list, json_string(caveat->text));
    }
    return json_joined(members_to_json(profile_members, view->profile),
                       json_pack("{soso}", "warnings", warnings, "notes", notes));
}

struct error *write_profile_diff_json(FILE *file, const struct profile_view *before,
                                      const struct profile_view *after)
{
    struct comparison comparison = {
        {.file = file}, &before->selection, &after->selection, after->options->sort, false};
    struct json_stream *stream = &comparison.stream;
    json_stream_open(stream, NULL, '{');
    json_stream_put(stream, "diff_version", json_integer(1));
    json_stream_put(stream, "before", side_to_json(before));
    json_stream_put(stream, "after", side_to_json(after));
    TRY(put_tables(&comparison, after->options->by));
    if (before->profile->native && after->profile->native) {
        comparison.before = &before->native;
        comparison.after = &after->native;
        comparison.is_native = true;
        TRY(put_tables(&comparison, after->options->by));
    }
    return json_stream_end_report(stream);
}
