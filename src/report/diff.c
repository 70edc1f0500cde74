/* Two profiles compared, as text or JSON. */
#include "memattach/model/profile_schema.h"
#include "text_parts.h"

#include "memattach/analysis/changes.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#include <string.h>

/* Durations further apart than this make a comparison of totals unfair. */
#define FAIR_RATIO 1.1

static const struct measure {
    const char *title, *key;
    enum rows_order order;
    struct figure (*format)(uint64_t);
} measures[] = {
    {"Allocated", "allocated", ROWS_MOST_ALLOCATED, figure_count},
    {"Live", "live", ROWS_MOST_LIVE, figure_count},
    {"Survived", "survived", ROWS_MOST_SURVIVORS, figure_count},
    {"Live bytes", "live_bytes", ROWS_MOST_BYTES, figure_bytes},
};

struct comparison {
    struct view before, after;
    const struct report_options *options;
    bool is_native; /* it is their blocks from malloc that are compared now */
};

static const struct selection *side(const struct comparison *comparison, const struct view *view)
{
    return comparison->is_native ? &view->native : &view->selection;
}

static bool both_have_native(const struct comparison *comparison)
{
    return comparison->before.profile->native && comparison->after.profile->native;
}

static void comparison_deinit(struct comparison *comparison)
{
    view_deinit(&comparison->before);
    view_deinit(&comparison->after);
}

static struct change change_of_totals(const struct comparison *comparison)
{
    const struct selection *before = side(comparison, &comparison->before);
    const struct selection *after = side(comparison, &comparison->after);
    return (struct change){.before = &before->totals,
                           .after = &after->totals,
                           .estimated = before->estimated || after->estimated};
}

static const struct profile *profile_of(const struct comparison *comparison,
                                        const struct change *change)
{
    return side(comparison, change->is_gone ? &comparison->before : &comparison->after)->profile;
}

static void add_change_cell(struct table *table, const struct change *change,
                            const struct measure *measure)
{
    table_cell(table, "%s%s", change->estimated ? "~" : "",
               figure_change(counts_weight(change->before, measure->order),
                             counts_weight(change->after, measure->order), measure->format)
                   .text);
}

static void print_totals(struct page *page, const struct comparison *comparison)
{
    struct change totals = change_of_totals(comparison);
    struct table table = {.page = page};
    table_column(&table, COLUMN_NAME, comparison->is_native ? "Malloc" : "");
    table_column(&table, COLUMN_FIGURE, "Before");
    table_column(&table, COLUMN_FIGURE, "After");
    table_column(&table, COLUMN_FIGURE, "Change");
    for (const struct measure *measure = measures; measure < measures + COUNT_OF(measures);
         measure++) {
        table_cell(&table, "%s", measure->title);
        table_cell(&table, "%s%s", side(comparison, &comparison->before)->estimated ? "~" : "",
                   measure->format(counts_weight(totals.before, measure->order)).text);
        table_cell(&table, "%s%s", side(comparison, &comparison->after)->estimated ? "~" : "",
                   measure->format(counts_weight(totals.after, measure->order)).text);
        add_change_cell(&table, &totals, measure);
    }
    page_blank(page);
    table_print(&table);
}

static void print_changes(struct page *page, const struct comparison *comparison,
                          enum rows_grouping by, enum rows_order order, size_t most)
{
    AUTO(changes_deinit) struct changes changes = {0};
    error_keep_first(&page->error, changes_init(&changes, side(comparison, &comparison->before),
                                                side(comparison, &comparison->after), by, order));
    size_t count = changes.list.count, top = comparison->options->top;
    while (most && count && !change_size(&changes.list.items[count - 1], order))
        count--;
    size_t shown = MIN(top ? top : count, most ? MIN(most, count) : count);
    if (!shown || page->error)
        return;
    char title[64];
    (void)snprintf(title, sizeof(title), "change in %s",
                   (comparison->is_native ? text_native_order_name : text_order_name)(order));
    (comparison->is_native ? text_native_heading : text_heading)(page, changes.after.by, title,
                                                                 shown, count);

    struct table table = {.page = page};
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        table_column(&table, COLUMN_FIGURE, measures[i].title);
    (comparison->is_native ? text_native_columns : text_name_columns)(&table, changes.after.by);
    for (const struct change *change = changes.list.items; shown--; change++) {
        for (size_t i = 0; i < COUNT_OF(measures); i++)
            add_change_cell(&table, change, &measures[i]);
        text_name_cells(&table, change->row);
        text_row_notes(&table, profile_of(comparison, change), &changes.after, change->row,
                       top ? STACK_FRAMES : 0);
    }
    table_print(&table);
}

static bool have_same_caveats(const struct caveats *a, const struct caveats *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->items[i].text, b->items[i].text) != 0)
            return false;
    return a->count == b->count;
}

static void print_native_changes(struct page *page, struct comparison comparison)
{
    const struct report_options *options = comparison.options;
    comparison.is_native = true;
    print_totals(page, &comparison);
    if (options->by != ROWS_BY_DEFAULT) {
        print_changes(page, &comparison, options->by, options->sort, 0);
        return;
    }
    print_changes(page, &comparison, ROWS_BY_CLASS, ROWS_MOST_BYTES, SIZE_MAX);
    print_changes(page, &comparison, ROWS_BY_SITE, ROWS_MOST_BYTES, SIZE_MAX);
}

static struct error *write_text_diff(FILE *file, const struct comparison *comparison)
{
    const struct report_options *options = comparison->options;
    const struct view *before = &comparison->before, *after = &comparison->after;
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    text_title(&page, "Before: ", before->profile);
    text_title(&page, "After:  ", after->profile);
    if (have_same_caveats(&before->caveats, &after->caveats)) {
        text_caveats(&page, "", &after->caveats);
    } else {
        text_caveats(&page, " (before)", &before->caveats);
        text_caveats(&page, " (after)", &after->caveats);
    }
    double first = before->profile->duration_seconds, second = after->profile->duration_seconds;
    if (MAX(first, second) > MIN(first, second) * FAIR_RATIO)
        page_paragraph(&page, STYLE_PLAIN,
                       "Note: the profiles differ in length, and these are counts, not rates");
    if (before->profile->buffers_measured != after->profile->buffers_measured)
        page_paragraph(&page, STYLE_WARNING,
                       "Warning: only one profile has buffers in its live bytes");
    if (!before->profile->native != !after->profile->native)
        page_paragraph(&page, STYLE_PLAIN,
                       "Note: only one profile was taken with --native, so malloc is left out");
    print_totals(&page, comparison);

    size_t lines = page.lines;
    if (options->by == ROWS_BY_DEFAULT)
        print_changes(&page, comparison, ROWS_BY_CLASS, options->sort, 0);
    print_changes(&page, comparison, options->by, options->sort, 0);
    if (options->by == ROWS_BY_DEFAULT)
        print_changes(&page, comparison, ROWS_BY_SITE, ROWS_MOST_SURVIVORS, SURVIVOR_ROWS);
    if (page.lines == lines) {
        page_blank(&page);
        page_line(&page, STYLE_PLAIN, "No row%s differs.",
                  both_have_native(comparison) ? " of objects" : "");
    }
    if (both_have_native(comparison))
        print_native_changes(&page, *comparison);
    return page_finish(&page);
}

static json_t *difference(const struct profile_counts *from, const struct profile_counts *to)
{
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        json_int_t value = (json_int_t)(counts_weight(to, measures[i].order) -
                                        counts_weight(from, measures[i].order));
        object = json_joined(object, json_pack("{sI}", measures[i].key, value));
    }
    return json_joined(object,
                       json_pack("{sI}", "allocated_bytes",
                                 (json_int_t)(to->allocated_bytes - from->allocated_bytes)));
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
                         by == ROWS_BY_CLASS ? "class"
                         : by == ROWS_BY_GEM ? "gem"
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
    return json_joined(name, json_pack("{so}", "frames", list));
}

static struct error *put_changes(struct json_stream *stream, const struct comparison *comparison,
                                 enum rows_grouping by)
{
    static const char *const keys[] = {"classes", "sites", "files", "gems", "stacks"};
    static const char *const native_keys[] = {"native_callers", "native", "native_files",
                                              "native_gems", "native_stacks"};
    AUTO(changes_deinit) struct changes changes = {0};
    TRY(changes_init(&changes, side(comparison, &comparison->before),
                     side(comparison, &comparison->after), by, comparison->options->sort));
    json_stream_open(stream, (comparison->is_native ? native_keys : keys)[by], '[');
    VEC_EACH (change, &changes.list)
        json_stream_put(stream, NULL,
                        json_joined(name_to_json(profile_of(comparison, change), change->row, by,
                                                 comparison->is_native),
                                    change_to_json(change)));
    json_stream_close(stream, ']');
    return NULL;
}

static json_t *side_to_json(const struct view *view)
{
    json_t *warnings = json_array(), *notes = json_array();
    VEC_EACH (caveat, &view->caveats) {
        json_t **list = caveat->is_warning ? &warnings : &notes;
        *list = json_appended(*list, json_string(caveat->text));
    }
    return json_joined(members_to_json(profile_members, view->profile),
                       json_pack("{soso}", "warnings", warnings, "notes", notes));
}

static struct error *put_tables(struct json_stream *stream, struct comparison comparison,
                                bool is_native)
{
    comparison.is_native = is_native;
    struct change totals = change_of_totals(&comparison);
    enum rows_grouping by = comparison.options->by;
    json_stream_put(stream, is_native ? "native_totals" : "totals", change_to_json(&totals));
    TRY(put_changes(stream, &comparison, ROWS_BY_CLASS));
    TRY(put_changes(stream, &comparison, ROWS_BY_SITE));
    bool is_other = by != ROWS_BY_CLASS && by != ROWS_BY_SITE && by != ROWS_BY_DEFAULT;
    return is_other ? put_changes(stream, &comparison, by) : NULL;
}

static struct error *write_json_diff(FILE *file, const struct comparison *comparison)
{
    struct json_stream stream = {.file = file};
    json_stream_open(&stream, NULL, '{');
    json_stream_put(&stream, "diff_version", json_integer(1));
    json_stream_put(&stream, "before", side_to_json(&comparison->before));
    json_stream_put(&stream, "after", side_to_json(&comparison->after));
    TRY(put_tables(&stream, *comparison, false));
    if (both_have_native(comparison))
        TRY(put_tables(&stream, *comparison, true));
    json_stream_close(&stream, '}');
    return json_stream_finish(&stream);
}

struct error *report_write_diff(FILE *file, const struct profile *before,
                                const struct profile *after, const struct report_options *options)
{
    AUTO(comparison_deinit) struct comparison comparison = {.options = options};
    TRY(view_init(&comparison.before, before, options));
    TRY(view_init(&comparison.after, after, options));
    return options->format == REPORT_JSON ? write_json_diff(file, &comparison)
                                          : write_text_diff(file, &comparison);
}
