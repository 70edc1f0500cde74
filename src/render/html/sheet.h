/* A table that sorts. Of a long one, only the rows that lead in some column are embedded. */
#pragma once

#include "document.h"

#include "memattach/base/intern.h"

struct sheet_column {
    const char *title;
    const char *unit; /* a Unit of page/blocks.d.ts */
};

/* Set the first three members and zero the rest, then give the cells row by row. */
struct sheet {
    const char *title;
    const struct sheet_column *columns; /* ends with a null title */
    size_t order;                       /* the column that it is sorted by at first */

    struct VEC(double) cells; /* a text is its id in `texts` */
    struct intern_table texts;
    struct error *error;
};

void sheet_number(struct sheet *sheet, double number);
void sheet_count(struct sheet *sheet, uint64_t count);
void sheet_text(struct sheet *sheet, const char *format, ...) PRINTF_LIKE(2, 3);
/* Frees the sheet. Null without memory. */
json_t *sheet_finish(struct sheet *sheet);
/* Tables that share a place, one shown at a time. It takes the reference. */
json_t *sheet_tabs(json_t *tables, size_t first);
