#include "../formats.h"
#include "memattach/analysis/changes.h"
#include "memattach/model/profile_schema.h"

#include <math.h>

struct writer {
    struct json_stream stream;
    const struct selection *before, *after;
    enum rows_order order;
    bool is_native;
    const struct comparison *scaled; /* that the selections belong to, or null */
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

static struct error *put_changes(struct writer *writer, enum rows_grouping by)
{
    static const char *const keys[][ROWS_BY_DEFAULT] = {
        {"classes", "sites", "files", "gems", "contexts", "app_lines", "stacks"},
        {"native_callers", "native", "native_files", "native_gems", "native_contexts",
         "native_app_lines", "native_stacks"}};
    AUTO(changes_deinit) struct changes changes = {0};
    TRY(writer->scaled ? comparison_changes(writer->scaled, by, writer->order, &changes)
                       : changes_init(&changes, writer->before, writer->after, by, writer->order));
    json_stream_open(&writer->stream, keys[writer->is_native][by], '[');
    VEC_EACH (change, &changes.list) {
        const struct selection *side = change->is_gone ? writer->before : writer->after;
        json_t *name = name_to_json(side->profile, change->row, by, writer->is_native);
        json_stream_put(&writer->stream, NULL, json_joined(name, change_to_json(change)));
    }
    json_stream_close(&writer->stream, ']');
    return NULL;
}

static struct error *put_tables(struct writer *writer, enum rows_grouping by)
{
    const struct selection *before = writer->before, *after = writer->after;
    struct change totals = {.before = &before->totals,
                            .after = &after->totals,
                            .estimated = before->estimated || after->estimated};
    json_stream_put(&writer->stream, writer->is_native ? "native_totals" : "totals",
                    change_to_json(&totals));
    TRY(put_changes(writer, ROWS_BY_CLASS));
    TRY(put_changes(writer, ROWS_BY_SITE));
    bool is_other = by != ROWS_BY_CLASS && by != ROWS_BY_SITE && by != ROWS_BY_DEFAULT;
    return is_other ? put_changes(writer, by) : NULL;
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

static json_t *percent_to_json(double share)
{
    return isfinite(share) ? json_real(share * 100) : json_null();
}

static json_t *runs_to_json(uint64_t runs, const struct profile_counts *counts)
{
    return json_pack("{sososo}", "count", json_count(runs), "allocated",
                     json_count(counts->allocated), "allocated_total_bytes",
                     json_count(counts_allocated_bytes(counts)));
}

static json_t *context_to_json(const struct comparison *comparison,
                               const struct context_change *context)
{
    return json_pack("{sssbsbsosososo}", "name", context->name, "compared", context->is_compared,
                     "changed", context_has_changed(comparison, context), "before",
                     runs_to_json(context->runs_before, &context->before), "after",
                     runs_to_json(context->runs_after, &context->after), "allocated_percent",
                     percent_to_json(context->is_compared ? context->object_increase : NAN),
                     "bytes_percent",
                     percent_to_json(context->is_compared ? context->byte_increase : NAN));
}

static struct error *put_comparison(struct writer *writer, const struct comparison *comparison,
                                    enum rows_grouping by)
{
    struct json_stream *stream = &writer->stream;
    if (comparison->most_increase >= 0)
        json_stream_put(stream, "max_increase",
                        json_pack("{sososb}", "percent", percent_to_json(comparison->most_increase),
                                  "highest_percent", percent_to_json(comparison->byte_increase),
                                  "exceeded",
                                  exceeds_limit(comparison, comparison->byte_increase)));
    if (!comparison->compared)
        return NULL;
    json_stream_open(stream, "per_run", '{');
    json_stream_put(stream, "runs", json_count(comparison->runs));
    json_stream_open(stream, "by_context", '[');
    VEC_EACH (context, &comparison->contexts)
        json_stream_put(stream, NULL, context_to_json(comparison, context));
    json_stream_close(stream, ']');
    writer->before = &comparison->before;
    writer->after = &comparison->after;
    writer->scaled = comparison;
    writer->is_native = false;
    TRY(put_tables(writer, by));
    json_stream_close(stream, '}');
    return NULL;
}

struct error *write_profile_diff_json(FILE *file, const struct diff_view *view)
{
    const struct profile_view *before = &view->before, *after = &view->after;
    struct writer writer = {
        {.file = file}, &before->selection, &after->selection, after->options->sort, false, NULL};
    struct json_stream *stream = &writer.stream;
    json_stream_open(stream, NULL, '{');
    json_stream_put(stream, "diff_version", json_integer(1));
    json_stream_put(stream, "before", side_to_json(before));
    json_stream_put(stream, "after", side_to_json(after));
    TRY(put_tables(&writer, after->options->by));
    if (before->profile->native && after->profile->native) {
        writer.before = &before->native;
        writer.after = &after->native;
        writer.is_native = true;
        TRY(put_tables(&writer, after->options->by));
    }
    TRY(put_comparison(&writer, &view->comparison, after->options->by));
    return json_stream_end_report(stream);
}
