/* The table that a terminal shows while the profile runs. */
#include "text_parts.h"

#include "memattach/base/scope.h"
#include "memattach/profile/counts.h"

/* Below these widths, the names need the room more. */
#define WIDTH_FOR_TOTALS 70
#define WIDTH_FOR_SURVIVORS 100

struct snapshot {
    struct view view;
    struct rows rows;
};

static struct error *snapshot_init(struct snapshot *snapshot, const struct profile *profile,
                                   const struct report_options *options)
{
    TRY(view_init(&snapshot->view, profile, options));
    /* Stacks take many lines each. */
    enum rows_grouping by = options->by == ROWS_BY_STACK ? ROWS_BY_SITE : options->by;
    return rows_init(&snapshot->rows, &snapshot->view.selection, by, options->sort);
}

static void snapshot_deinit(struct snapshot *snapshot)
{
    rows_deinit(&snapshot->rows);
    view_deinit(&snapshot->view);
}

static uint64_t rate_of(uint64_t now, uint64_t before, double seconds)
{
    return text_rate(now - MIN(now, before), seconds);
}

static void print_totals(struct page *page, const struct view *now, const struct view *before,
                         double seconds)
{
    const struct profile_counts *totals = &now->selection.totals;
    const char *about = now->selection.estimated ? "~" : "";
    page_line(
        page, STYLE_PLAIN, "%s%s objects/s, %s%s allocated, %s%s live (%s)", about,
        figure_count(rate_of(totals->allocated, before->selection.totals.allocated, seconds)).text,
        about, figure_count(totals->allocated).text, about,
        figure_count(counts_in_use(totals)).text, figure_bytes(counts_in_use_bytes(totals)).text);
    const struct profile *profile = now->profile;
    if (!profile->timeline.count)
        return;
    const struct profile_moment *first = profile->timeline.items;
    const struct profile_moment *last = first + profile->timeline.count - 1;
    page_line(page, STYLE_PLAIN, "RSS %s (%s), %s minor and %s major GCs",
              figure_bytes(last->rss_bytes).text,
              figure_change(first->rss_bytes, last->rss_bytes, figure_bytes).text,
              figure_count(last->minor_gcs).text, figure_count(last->major_gcs).text);
}

static void print_rows(struct page *page, const struct snapshot *now, const struct rows *before,
                       double seconds)
{
    struct table table = {.page = page};
    table_column(&table, COLUMN_FIGURE, "Objects/s");
    if (page->width >= WIDTH_FOR_TOTALS)
        table_column(&table, COLUMN_FIGURE, "Allocated");
    table_column(&table, COLUMN_FIGURE, "Live");
    if (page->width >= WIDTH_FOR_SURVIVORS) {
        table_column(&table, COLUMN_FIGURE, "Survived");
        table_column(&table, COLUMN_FIGURE, "Live bytes");
    }
    text_name_columns(&table, now->rows.by);

    size_t shown = MIN(now->rows.list.count, page->most_lines - page->lines);
    if (now->view.options->top)
        shown = MIN(shown, now->view.options->top);
    for (size_t i = 0; i < shown; i++) {
        const struct row *row = &now->rows.list.items[i], *old = rows_find(before, &now->rows, row);
        text_count_cell(&table, row->estimated,
                        rate_of(row->counts.allocated, old ? old->counts.allocated : 0, seconds));
        if (page->width >= WIDTH_FOR_TOTALS)
            text_count_cell(&table, row->estimated, row->counts.allocated);
        text_count_cell(&table, row->estimated, counts_in_use(&row->counts));
        if (page->width >= WIDTH_FOR_SURVIVORS) {
            text_count_cell(&table, row->estimated, counts_survivors(&row->counts));
            text_bytes_cell(&table, row->estimated, counts_in_use_bytes(&row->counts));
        }
        text_name_cells(&table, row);
    }
    table_print(&table);
}

struct error *report_write_screen(FILE *file, const struct profile *profile,
                                  const struct profile *previous,
                                  const struct report_options *options, int width, int height)
{
    if (width <= 0 || height <= 0)
        return NULL;
    /* Counts start again with each interval. */
    if (previous && (previous->started_at != profile->started_at ||
                     previous->duration_seconds >= profile->duration_seconds))
        previous = NULL;
    struct report_options as_text = *options;
    as_text.format = REPORT_TEXT;
    AUTO(snapshot_deinit) struct snapshot now = {0};
    AUTO(snapshot_deinit) struct snapshot before = {0};
    TRY(snapshot_init(&now, profile, &as_text));
    if (previous)
        TRY(snapshot_init(&before, previous, &as_text));
    double seconds = profile->duration_seconds - (previous ? previous->duration_seconds : 0);

    struct page page = {
        .file = file, .width = width, .colour = options->colour, .most_lines = (size_t)height};
    text_title(&page, "", profile);
    text_caveats(&page, "", &now.view.caveats);
    print_totals(&page, &now.view, &before.view, seconds);
    page_blank(&page);
    print_rows(&page, &now, &before.rows, seconds);
    return page_finish(&page);
}
