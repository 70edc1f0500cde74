/* Text for people: figures, wrapped paragraphs and tables. Whatever passes through is escaped for
 * the terminal, and no line is wider than the page. */
#pragma once

#include "memattach/base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define PAGE_WIDTH 100
#define TABLE_MOST_COLUMNS 12

/* Returned by value, so that `figure_count(n).text` can be an argument of printf. */
struct figure {
    char text[32];
};

struct figure figure_count(uint64_t count);   /* 1,234,567 */
struct figure figure_bytes(uint64_t bytes);   /* 40 B, 1.2 MiB */
struct figure figure_seconds(double seconds); /* 0.9 ms, 15.0 s, 10m 05s */
struct figure figure_share(double share);     /* 42%, <1% */
/* +1,200, -3.0 KiB or 0, given figure_count or figure_bytes. */
struct figure figure_change(uint64_t before, uint64_t after, struct figure (*format)(uint64_t));

/* The columns that printable UTF-8 takes on a terminal. */
int layout_width(const char *text);
/* A malloc'ed printable copy of at most `width` columns, with "..." for its middle if need be. */
char *layout_fit(const char *text, int width);

enum page_style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_WARNING,
};

/* After a failure, the calls below do nothing, and page_finish() returns the error. */
struct page {
    FILE *file;
    int width;
    bool colour;
    size_t lines;
    struct error *error;
};

/* One line, shortened if need be. */
void page_line(struct page *page, enum page_style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* Wrapped at spaces, with later lines indented. */
void page_paragraph(struct page *page, enum page_style style, const char *format, ...)
    PRINTF_LIKE(3, 4);
void page_blank(struct page *page);
MUST_CHECK struct error *page_finish(struct page *page);

enum column_kind {
    COLUMN_FIGURE, /* aligned right, and never shortened */
    COLUMN_NAME,   /* aligned left; names share the room that figures leave */
};

struct table_cell;

/* Starts as `{.page = page}`. Give all the columns, then the cells row by row. */
struct table {
    struct page *page;
    enum column_kind kinds[TABLE_MOST_COLUMNS];
    size_t column_count, cell_count; /* titles are cells too, but notes are not */
    struct VEC(struct table_cell) cells;
};

void table_column(struct table *table, enum column_kind kind, const char *title);
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* A faint line below the last whole row, that starts under the column of that index. */
void table_note(struct table *table, size_t column, const char *format, ...) PRINTF_LIKE(3, 4);
/* Also frees the table. */
void table_print(struct table *table);
