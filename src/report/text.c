/* The report for people. */
#include "text_parts.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#define PEAK_ROWS 5
#define TIMELINE_STEPS 5

static void print_totals(struct page *page, const struct view *view)
{
    const struct profile_counts *totals = &view->selection.totals;
    const char *about = view->selection.estimated ? "~" : "";
    page_paragraph(page, STYLE_PLAIN,
                   "Allocated %s%s objects (%s, %s a second); %s%s freed, %s%s live (%s).", about,
                   figure_count(totals->allocated).text, figure_bytes(totals->allocated_bytes).text,
                   figure_count(text_rate(totals->allocated, view->profile->duration_seconds)).text,
                   about, figure_count(totals->freed).text, about, figure_count(totals->live).text,
                   figure_bytes(totals->live_bytes + totals->live_buffer_bytes).text);
    if (totals->earlier_live)
        page_paragraph(page, STYLE_PLAIN,
                       "Another %s%s (%s) from earlier intervals are still live; the tables count "
                       "them as live and as survivors.",
                       about, figure_count(totals->earlier_live).text,
                       figure_bytes(totals->earlier_bytes).text);
    if (!counts_are_empty(totals))
        return;
    page_paragraph(page, STYLE_PLAIN, "%s",
                   counts_are_empty(&view->profile->totals)
                       ? "Nothing was allocated in this time. Profile while there is work to do."
                       : "No object is left by --focus and --ignore.");
}

static void add_figure_columns(struct table *table, const struct rows *rows, bool wide)
{
    if (rows->order == ROWS_MOST_AT_PEAK) {
        table_column(table, COLUMN_FIGURE, "Live then");
        table_column(table, COLUMN_FIGURE, "Bytes then");
        return;
    }
    table_column(table, COLUMN_FIGURE, "Allocated");
    if (wide)
        table_column(table, COLUMN_FIGURE, "Bytes");
    table_column(table, COLUMN_FIGURE, "Live");
    table_column(table, COLUMN_FIGURE, "Survived");
    table_column(table, COLUMN_FIGURE, "Live bytes");
}

static void add_figure_cells(struct table *table, const struct rows *rows, const struct row *row,
                             bool wide)
{
    if (rows->order == ROWS_MOST_AT_PEAK) {
        text_count_cell(table, row->estimated, row->counts.peak_live);
        text_bytes_cell(table, row->estimated, row->counts.peak_bytes);
        return;
    }
    text_count_cell(table, row->estimated, row->counts.allocated);
    if (wide)
        text_bytes_cell(table, row->estimated, row->counts.allocated_bytes);
    text_count_cell(table, row->estimated, counts_in_use(&row->counts));
    text_count_cell(table, row->estimated, counts_survivors(&row->counts));
    text_bytes_cell(table, row->estimated, counts_in_use_bytes(&row->counts));
}

static void print_rows(struct page *page, const struct view *view, enum rows_grouping by,
                       enum rows_order order, size_t most)
{
    AUTO(rows_deinit) struct rows rows = {0};
    error_keep_first(&page->error, rows_init(&rows, &view->selection, by, order));
    size_t count, shown = text_rows_to_show(view, &rows, most, &count);
    if (!shown || page->error)
        return;
    text_heading(page, rows.by, text_order_name(order), shown, count);

    bool wide = rows.by != ROWS_BY_SITE && rows.by != ROWS_BY_STACK;
    struct table table = {.page = page};
    add_figure_columns(&table, &rows, wide);
    text_name_columns(&table, rows.by);
    for (const struct row *row = rows.list.items; row < rows.list.items + shown; row++) {
        add_figure_cells(&table, &rows, row, wide);
        text_name_cells(&table, row);
        text_row_notes(&table, view->profile, &rows, row, view->options->top ? STACK_FRAMES : 0);
    }
    table_print(&table);
}

static void print_peak(struct page *page, const struct view *view)
{
    const struct profile *profile = view->profile;
    if (!view->selection.totals.peak_bytes)
        return;
    print_rows(page, view, view->options->by, ROWS_MOST_AT_PEAK, PEAK_ROWS);
    struct figure live = figure_count(profile->totals.peak_live);
    struct figure bytes = figure_bytes(profile->totals.peak_bytes);
    if (profile->processes.count)
        page_line(page, STYLE_FAINT, "  The peaks of the processes add up to %s objects in %s.",
                  live.text, bytes.text);
    else
        page_line(page, STYLE_FAINT, "  The peak came after %s, with %s objects in %s.",
                  figure_seconds(profile->peak_seconds).text, live.text, bytes.text);
}

static void print_lifetimes(struct page *page, const struct view *view)
{
    static const char *const ages[PROFILE_AGES] = {"0 (young)", "1", "2", "3+ (old)"};
    const struct profile_counts *totals = &view->selection.totals;
    uint64_t known = 0;
    for (size_t age = 0; age < PROFILE_AGES; age++)
        known |= totals->freed_by_age[age] | totals->live_by_age[age];
    if (!known)
        return;
    page_blank(page);
    page_line(page, STYLE_HEADING, "Lifetimes");
    struct table table = {.page = page};
    table_column(&table, COLUMN_NAME, "GCs survived");
    for (size_t age = 0; age < PROFILE_AGES; age++)
        table_column(&table, COLUMN_FIGURE, ages[age]);
    table_cell(&table, "Freed");
    for (size_t age = 0; age < PROFILE_AGES; age++)
        text_count_cell(&table, view->selection.estimated, totals->freed_by_age[age]);
    table_cell(&table, "Live");
    for (size_t age = 0; age < PROFILE_AGES; age++)
        text_count_cell(&table, view->selection.estimated, totals->live_by_age[age]);
    table_print(&table);
}

static void print_timeline(struct page *page, const struct view *view)
{
    static const char *const titles[] = {"Time", "RSS",       "Allocated",
                                         "Live", "Minor GCs", "Major GCs"};
    const struct profile *profile = view->profile;
    if (!profile->timeline.count)
        return;
    page_blank(page);
    page_line(page, STYLE_HEADING, "Time line%s",
              view->options->focus || view->options->ignore ? ", of all objects" : "");
    struct table table = {.page = page};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&table, COLUMN_FIGURE, titles[i]);
    size_t last = profile->timeline.count - 1, steps = MIN(last, TIMELINE_STEPS);
    for (size_t step = 0; step <= steps; step++) {
        const struct profile_moment *moment =
            &profile->timeline.items[step ? last * step / steps : 0];
        table_cell(&table, "%s", figure_seconds(moment->seconds).text);
        table_cell(&table, "%s", moment->rss_bytes ? figure_bytes(moment->rss_bytes).text : "-");
        text_count_cell(&table, profile->sample_rate > 1, moment->allocated);
        text_count_cell(&table, profile->sample_rate > 1, moment->live);
        text_count_cell(&table, false, moment->minor_gcs);
        text_count_cell(&table, false, moment->major_gcs);
    }
    table_print(&table);
}

static const struct {
    const char *word, *sentence;
} endings[] = {
    [PROFILE_RUNNING] = {"attached", "was still being profiled"},
    [PROFILE_RESTORED] = {"restored", "was restored"},
    [PROFILE_EXITED] = {"exited", "exited while it was profiled"},
    [PROFILE_EXECED] = {"exec", "started another program, which holds nothing of memattach"},
    [PROFILE_LEFT_INERT] = {"inert", "had its code restored, but an unused page of memattach's is "
                                     "still mapped in it"},
    [PROFILE_NOT_RESTORED] = {"NOT RESTORED", "was NOT restored: run `memattach detach -p PID`"},
    [PROFILE_UNKNOWN_ENDING] = {"unknown", "was left in a state that the profile does not record"},
};

static void add_process(struct table *table, const struct view *view, const struct profile *process)
{
    AUTO(selection_deinit) struct selection own = {0};
    error_keep_first(&table->page->error,
                     selection_init(&own, process, view->options->focus, view->options->ignore));
    uint64_t rss = 0;
    VEC_EACH (moment, &process->timeline)
        rss = moment->rss_bytes ? moment->rss_bytes : rss;
    table_cell(table, "%d", process->pid);
    text_count_cell(table, own.estimated, own.totals.allocated);
    text_count_cell(table, own.estimated, counts_in_use(&own.totals));
    text_count_cell(table, own.estimated, counts_survivors(&own.totals));
    text_bytes_cell(table, own.estimated, counts_in_use_bytes(&own.totals));
    table_cell(table, "%s", rss ? figure_bytes(rss).text : "-");
    table_cell(table, "%s", endings[process->ending].word);
    table_cell(table, "%s", process->command);
}

static void print_processes(struct page *page, const struct view *view)
{
    static const char *const titles[] = {"PID",        "Allocated", "Live",  "Survived",
                                         "Live bytes", "RSS",       "Ending"};
    if (!view->profile->processes.count)
        return;
    page_blank(page);
    page_line(page, STYLE_HEADING, "Processes");
    struct table table = {.page = page};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&table, COLUMN_FIGURE, titles[i]);
    table_column(&table, COLUMN_NAME, "Command");
    VEC_EACH (process, &view->profile->processes)
        add_process(&table, view, *process);
    table_print(&table);
}

static void print_ending(struct page *page, const struct profile *profile)
{
    const char *who = profile->processes.count ? "Each process" : "The process";
    VEC_EACH (process, &profile->processes)
        if ((*process)->ending != profile->ending)
            who = profile->ending == PROFILE_RESTORED ? "Each process that is left" : "A process";
    page_paragraph(page, profile->ending == PROFILE_NOT_RESTORED ? STYLE_WARNING : STYLE_PLAIN,
                   "%s %s. It was paused for at most %s at a time.", who,
                   endings[profile->ending].sentence,
                   figure_seconds(profile->longest_pause_seconds).text);
}

struct error *write_text(FILE *file, const struct view *view)
{
    const struct report_options *options = view->options;
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    text_title(&page, "", view->profile);
    text_caveats(&page, "", &view->caveats);
    print_totals(&page, view);
    text_native_totals(&page, view);
    print_processes(&page, view);
    if (options->by == ROWS_BY_DEFAULT)
        print_rows(&page, view, ROWS_BY_CLASS, options->sort, 0);
    print_rows(&page, view, options->by, options->sort, 0);
    /* A leak is often rare, and so missing from the rows that allocate most. */
    if (options->by == ROWS_BY_DEFAULT)
        print_rows(&page, view, ROWS_BY_SITE, ROWS_MOST_SURVIVORS, SURVIVOR_ROWS);
    print_peak(&page, view);
    print_lifetimes(&page, view);
    text_native_tables(&page, view);
    print_timeline(&page, view);
    page_blank(&page);
    if (view->selection.sites.count) {
        page_paragraph(
            &page, STYLE_FAINT, "Live: not yet swept. Survived: live after at least two GCs.%s",
            view->profile->stack_rate > 1 || view->selection.estimated ? " ~: an estimate." : "");
        page_paragraph(&page, STYLE_FAINT, "%s", caveat_about_bytes(view->profile));
    }
    if (view->native.sites.count)
        page_paragraph(&page, STYLE_FAINT,
                       "Malloc's bytes are those asked for since the attach. They include the "
                       "buffers of objects, and are live until those are swept.");
    print_ending(&page, view->profile);
    return page_finish(&page);
}
