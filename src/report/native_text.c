/* The parts of the text report that --native adds. */
#include "text_parts.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/report/memory_parts.h"

#define BUSIEST_ROWS 5

void text_native_heading(struct page *page, enum rows_grouping by, const char *order, size_t shown,
                         size_t count)
{
    static const char *const groupings[] = {[ROWS_BY_CLASS] = "callers",
                                            [ROWS_BY_SITE] = "sites",
                                            [ROWS_BY_FILE] = "files",
                                            [ROWS_BY_GEM] = "gems",
                                            [ROWS_BY_STACK] = "stacks"};
    char part[80] = "";
    if (shown < count)
        (void)snprintf(part, sizeof(part), " (%s of %s)", figure_count(shown).text,
                       figure_count(count).text);
    page_blank(page);
    page_line(page, STYLE_HEADING, "Malloc: %s, by %s%s", groupings[by], order, part);
}

const char *text_native_order_name(enum rows_order order)
{
    return order == ROWS_MOST_ALLOCATED ? "blocks allocated"
           : order == ROWS_MOST_LIVE    ? "live blocks"
                                        : text_order_name(order);
}

void text_native_columns(struct table *table, enum rows_grouping by)
{
    if (by == ROWS_BY_FILE || by == ROWS_BY_GEM) {
        text_name_columns(table, by);
        return;
    }
    table_column(table, COLUMN_NAME, "Library!function");
    if (by != ROWS_BY_CLASS)
        table_column(table, COLUMN_NAME, "Site");
}

void text_native_totals(struct page *page, const struct view *view)
{
    const struct profile_counts *totals = &view->native.totals;
    const char *about = view->native.estimated ? "~" : "";
    if (view->profile->native)
        page_paragraph(
            page, STYLE_PLAIN, "Malloc gave out %s%s blocks (%s); %s%s freed, %s%s live (%s).",
            about, figure_count(totals->allocated).text, figure_bytes(totals->allocated_bytes).text,
            about, figure_count(totals->freed).text, about, figure_count(totals->live).text,
            figure_bytes(totals->live_bytes).text);
    if (totals->earlier_live)
        page_paragraph(page, STYLE_PLAIN,
                       "Another %s%s blocks (%s) from earlier intervals are still live.", about,
                       figure_count(totals->earlier_live).text,
                       figure_bytes(totals->earlier_bytes).text);
    if (view->profile->memory.rss_bytes)
        page_paragraph(page, STYLE_PLAIN, "%s", memory_division(&view->profile->memory).text);
}

static void print_rows(struct page *page, const struct view *view, enum rows_grouping by,
                       enum rows_order order, size_t most)
{
    AUTO(rows_deinit) struct rows rows = {0};
    error_keep_first(&page->error, rows_init(&rows, &view->native, by, order));
    size_t count, shown = text_rows_to_show(view, &rows, most, &count);
    if (!shown || page->error)
        return;
    text_native_heading(page, rows.by, text_native_order_name(order), shown, count);

    struct table table = {.page = page};
    table_column(&table, COLUMN_FIGURE, "Blocks");
    table_column(&table, COLUMN_FIGURE, "Bytes");
    table_column(&table, COLUMN_FIGURE, "Live");
    table_column(&table, COLUMN_FIGURE, "Live bytes");
    text_native_columns(&table, rows.by);
    for (const struct row *row = rows.list.items; row < rows.list.items + shown; row++) {
        text_count_cell(&table, row->estimated, row->counts.allocated);
        text_bytes_cell(&table, row->estimated, row->counts.allocated_bytes);
        text_count_cell(&table, row->estimated, counts_in_use(&row->counts));
        text_bytes_cell(&table, row->estimated, counts_in_use_bytes(&row->counts));
        text_name_cells(&table, row);
        text_row_notes(&table, view->native.profile, &rows, row,
                       view->options->top ? STACK_FRAMES : 0);
    }
    table_print(&table);
}

void text_native_tables(struct page *page, const struct view *view)
{
    const struct report_options *options = view->options;
    if (!view->profile->native)
        return;
    if (options->by != ROWS_BY_DEFAULT) {
        print_rows(page, view, options->by, options->sort, 0);
        return;
    }
    /* A leak is often rare, so live bytes come first whatever the order. */
    print_rows(page, view, ROWS_BY_CLASS, ROWS_MOST_BYTES, SIZE_MAX);
    print_rows(page, view, ROWS_BY_SITE, ROWS_MOST_BYTES, SIZE_MAX);
    if (options->sort != ROWS_MOST_BYTES)
        print_rows(page, view, ROWS_BY_SITE, options->sort, options->top ? BUSIEST_ROWS : 0);
}
