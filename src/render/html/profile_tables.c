#include "profile.h"
#include "sheet.h"

#include "memattach/model/counts.h"
#include "memattach/model/native.h"
#include "memattach/model/source.h"

#include <math.h>

// clang-format off
#define COUNT_COLUMNS                                                                              \
    {"", "estimated"}, {"Allocated", "count"}, {"Bytes", "bytes"}, {"Live", "count"},              \
    {"Survived", "count"}, {"Live bytes", "bytes"}, {"At the peak", "bytes"}
// clang-format on

static const size_t column_of_order[] = {[ROWS_MOST_ALLOCATED] = 1,
                                         [ROWS_MOST_LIVE] = 3,
                                         [ROWS_MOST_SURVIVORS] = 4,
                                         [ROWS_MOST_BYTES] = 5,
                                         [ROWS_MOST_AT_PEAK] = 6};

static const struct grouping {
    enum rows_grouping by;
    const char *title;
    struct sheet_column columns[11];
} groupings[] = {
    {ROWS_BY_SITE,
     "Sites",
     {COUNT_COLUMNS, {"Class", "frame"}, {"Site", "frame"}, {"Called from", "text"}}},
    {ROWS_BY_CLASS, "Classes", {COUNT_COLUMNS, {"Class", "frame"}}},
    {ROWS_BY_FILE, "Files", {COUNT_COLUMNS, {"File", "text"}}},
    {ROWS_BY_GEM, "Gems", {COUNT_COLUMNS, {"Gem", "text"}}},
};

static const struct grouping native_groupings[] = {
    {ROWS_BY_SITE,
     "Sites",
     {COUNT_COLUMNS, {"Library!function", "text"}, {"Site", "text"}, {"Called from", "text"}}},
    {ROWS_BY_CLASS, "Callers", {COUNT_COLUMNS, {"Library!function", "text"}}},
    {ROWS_BY_GEM, "Gems", {COUNT_COLUMNS, {"Gem", "text"}}},
};

static void put_counts(struct sheet *sheet, const struct profile_counts *counts, bool estimated)
{
    sheet_count(sheet, estimated);
    sheet_count(sheet, counts->allocated);
    sheet_count(sheet, counts->allocated_bytes);
    sheet_count(sheet, counts_in_use(counts));
    sheet_count(sheet, counts_survivors(counts));
    sheet_count(sheet, counts_in_use_bytes(counts));
    sheet_count(sheet, counts->peak_bytes);
}

static void put_caller(struct sheet *sheet, const struct profile *profile, const struct row *row)
{
    if (!row->caller) {
        sheet_text(sheet, "%s", "");
        return;
    }
    const char *path = source_of(row->caller->file, profile->directory).short_path;
    bool estimated = profile->stack_rate != 1 || profile->sample_rate > 1;
    if (row->caller_share < 0.995)
        sheet_text(sheet, "%s:%u (%s%s)", path, row->caller->line, estimated ? "~" : "",
                   figure_share(row->caller_share).text);
    else
        sheet_text(sheet, "%s:%u", path, row->caller->line);
}

static json_t *rows_table(const struct selection *selection, const struct grouping *grouping,
                          enum rows_order order)
{
    AUTO(rows_deinit) struct rows rows = {0};
    struct sheet sheet = {grouping->title, grouping->columns, .order = column_of_order[order]};
    sheet.error = rows_init(&rows, selection, grouping->by, order);
    for (size_t i = 0; !sheet.error && i < rows.list.count; i++) {
        const struct row *row = &rows.list.items[i];
        put_counts(&sheet, &row->counts, row->estimated);
        if (row->site)
            sheet_text(&sheet, "%s", row->site->class_name);
        sheet_text(&sheet, "%s", row->name);
        if (row->site)
            put_caller(&sheet, selection->profile, row);
    }
    return sheet_finish(&sheet);
}

static json_t *lifetimes_table(const struct selection *selection)
{
    static const struct sheet_column columns[] = {
        {"", "estimated"}, {"Freed", "count"}, {"Live", "count"}, {"GCs survived", "text"}, {0}};
    static const char *const ages[PROFILE_AGES] = {"0 (young)", "1", "2", "3+ (old)"};
    struct sheet sheet = {"Lifetimes", columns, .order = 3};
    for (size_t age = 0; age < PROFILE_AGES; age++) {
        sheet_count(&sheet, selection->estimated);
        sheet_count(&sheet, selection->totals.freed_by_age[age]);
        sheet_count(&sheet, selection->totals.live_by_age[age]);
        sheet_text(&sheet, "%s", ages[age]);
    }
    return sheet_finish(&sheet);
}

static json_t *processes_table(const struct profile *sum, const struct report_options *options)
{
    static const struct sheet_column columns[] = {
        COUNT_COLUMNS, {"RSS", "bytes"}, {"PID", "text"}, {"Command", "text"}, {0}};
    struct sheet sheet = {"Processes", columns, .order = column_of_order[options->sort]};
    VEC_EACH (process, &sum->processes) {
        AUTO(selection_deinit) struct selection own = {0};
        error_keep_first(&sheet.error,
                         selection_init(&own, *process, options->focus, options->ignore));
        double rss = NAN;
        VEC_EACH (moment, &(*process)->timeline)
            rss = moment->rss_bytes ? (double)moment->rss_bytes : rss;
        put_counts(&sheet, &own.totals, own.estimated);
        sheet_number(&sheet, rss);
        sheet_text(&sheet, "%d%s", (*process)->pid,
                   (*process)->ending == PROFILE_NOT_RESTORED ? " (NOT restored)" : "");
        sheet_text(&sheet, "%s", (*process)->command);
    }
    return sheet_finish(&sheet);
}

void add_tables(struct document *document, const struct selection *selection,
                const struct report_options *options)
{
    if (!selection->sites.count)
        return;
    json_t *tables = json_array();
    size_t first = 0;
    for (size_t i = 0; i < COUNT_OF(groupings); i++) {
        tables = json_appended(tables, rows_table(selection, &groupings[i], options->sort));
        first = groupings[i].by == options->by ? i : first;
    }
    uint64_t ages_known = 0;
    for (size_t age = 0; age < PROFILE_AGES; age++)
        ages_known |= selection->totals.freed_by_age[age] | selection->totals.live_by_age[age];
    if (ages_known)
        tables = json_appended(tables, lifetimes_table(selection));
    if (selection->profile->processes.count)
        tables = json_appended(tables, processes_table(selection->profile, options));
    document_heading(document, "Tables");
    document_add(document, sheet_tabs(tables, first));
}

static json_t *memory_table(const struct memory_parts *memory)
{
    static const struct sheet_column columns[] = {{"Bytes", "bytes"}, {"Part", "text"}, {0}};
    const struct {
        const char *name;
        bool known;
        uint64_t bytes;
    } parts[] = {
        {"Ruby's heap pages", memory->heap_known, memory->heap_page_bytes},
        {"In use from malloc", memory->malloc_known, memory->malloc_used_bytes},
        {"Free but held by malloc", memory->malloc_known, memory->malloc_free_bytes},
        {"JIT code", true, memory->jit_bytes},
        {"Mapped files", true, memory->file_bytes},
        {"memattach's own", true, memory->memattach_bytes},
        {"The rest, with any part that is not known", true, memory_parts_rest(memory)},
    };
    struct sheet sheet = {"Parts of RSS", columns, .order = 0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        sheet_number(&sheet, parts[i].known ? (double)parts[i].bytes : NAN);
        sheet_text(&sheet, "%s", parts[i].name);
    }
    return sheet_finish(&sheet);
}

void add_native_tables(struct document *document, const struct selection *native,
                       const struct memory_parts *memory)
{
    if (!native->sites.count && !memory->rss_bytes)
        return;
    json_t *tables = json_array();
    for (size_t i = 0; native->sites.count && i < COUNT_OF(native_groupings); i++)
        tables = json_appended(tables, rows_table(native, &native_groupings[i], ROWS_MOST_BYTES));
    if (memory->rss_bytes)
        tables = json_appended(tables, memory_table(memory));
    document_heading(document, "Malloc: tables");
    document_add(document, sheet_tabs(tables, 0));
}
