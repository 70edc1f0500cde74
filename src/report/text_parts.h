/* What the text report and the text diff have in common. */
#pragma once

#include "formats.h"

#include "memattach/report/layout.h"

#define SURVIVOR_ROWS 20
#define STACK_FRAMES 12 /* shown of each stack, unless --top is 0 */

/* "PID 4121, Ruby 3.1.2, 15.0 s: puma", after the prefix. */
void text_title(struct page *page, const char *prefix, const struct profile *profile);
void text_caveats(struct page *page, const char *prefix, const struct caveats *caveats);
/* "Sites, by objects allocated (20 of 310)" */
void text_heading(struct page *page, enum rows_grouping by, const char *order, size_t shown,
                  size_t count);
const char *text_order_name(enum rows_order order);
/* `most` is 0 for a table that --top alone limits. One with a limit of its own is an extra, and
 * leaves out rows of no weight. */
size_t text_rows_to_show(const struct view *view, const struct rows *rows, size_t most,
                         size_t *count);

/* The last columns of a table, which say what a row stands for. */
void text_name_columns(struct table *table, enum rows_grouping by);
void text_name_cells(struct table *table, const struct row *row);
/* Below a row: its stack, with at most that many frames unless 0, or else its caller. */
void text_row_notes(struct table *table, const struct profile *profile, const struct rows *rows,
                    const struct row *row, size_t most_frames);

/* Cells that start with "~" for an estimate. */
void text_count_cell(struct table *table, bool estimated, uint64_t count);
void text_bytes_cell(struct table *table, bool estimated, uint64_t bytes);
uint64_t text_rate(uint64_t count, double seconds);

/* native_text.c: the same for blocks from malloc, and their parts of the report */
void text_native_heading(struct page *page, enum rows_grouping by, const char *order, size_t shown,
                         size_t count);
const char *text_native_order_name(enum rows_order order);
void text_native_columns(struct table *table, enum rows_grouping by);
void text_native_totals(struct page *page, const struct view *view);
void text_native_tables(struct page *page, const struct view *view);
