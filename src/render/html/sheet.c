#include "sheet.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <math.h>
#include <string.h>

#define MOST_WHOLE_ROWS 3000
#define LEADING_ROWS 1000 /* of each column, in a longer table */

static void fail(struct sheet *sheet, struct error *error)
{
    error_keep_first(&sheet->error, error);
}

void sheet_number(struct sheet *sheet, double number)
{
    fail(sheet, VEC_PUSH(&sheet->cells, number));
}

void sheet_count(struct sheet *sheet, uint64_t count)
{
    sheet_number(sheet, (double)count);
}

void sheet_text(struct sheet *sheet, const char *format, ...)
{
    AUTO_FREE char *text = TEXT_OF_ARGUMENTS(format);
    uint32_t id = 0;
    fail(sheet, text ? intern(&sheet->texts, text, strlen(text), &id) : error_no_memory());
    sheet_number(sheet, id);
}

static bool is_text(const struct sheet_column *column)
{
    return !strcmp(column->unit, "text") || !strcmp(column->unit, "frame");
}

static bool is_amount(const struct sheet_column *column)
{
    return !strncmp(column->unit, "count", strlen("count")) ||
           !strncmp(column->unit, "bytes", strlen("bytes"));
}

struct ranked {
    double amount;
    size_t row;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->amount != b->amount ? COMPARE(b->amount, a->amount) : COMPARE(a->row, b->row);
}

/* Malloc'ed, or null. */
static bool *choose_rows(const struct sheet *sheet, size_t width, size_t rows)
{
    AUTO_FREE struct ranked *ranks = calloc(rows + 1, sizeof(*ranks));
    bool *chosen = ranks ? calloc(rows + 1, sizeof(*chosen)) : NULL;
    if (chosen && rows <= MOST_WHOLE_ROWS)
        return memset(chosen, true, rows);
    for (size_t column = 0; chosen && column < width; column++) {
        if (!is_amount(&sheet->columns[column]))
            continue;
        for (size_t row = 0; row < rows; row++)
            ranks[row] = (struct ranked){fmax(sheet->cells.items[row * width + column], 0), row};
        qsort(ranks, rows, sizeof(*ranks), compare_ranked);
        for (size_t i = 0; i < LEADING_ROWS && ranks[i].amount > 0; i++)
            chosen[ranks[i].row] = true;
    }
    return chosen;
}

static json_t *row_to_json(const struct sheet *sheet, const double *cells)
{
    json_t *row = json_array();
    for (const struct sheet_column *column = sheet->columns; column->title; column++, cells++)
        row = json_appended(row, is_text(column)
                                     ? html_name(intern_key(&sheet->texts, (uint32_t)*cells))
                                     : html_number(*cells));
    return row;
}

static json_t *sheet_to_json(const struct sheet *sheet)
{
    json_t *columns = json_array(), *rows = json_array();
    size_t width = 0;
    for (const struct sheet_column *column = sheet->columns; column->title; column++, width++)
        columns = json_appended(columns,
                                json_pack("{ssss}", "title", column->title, "unit", column->unit));
    size_t count = width ? sheet->cells.count / width : 0;
    AUTO_FREE bool *chosen = choose_rows(sheet, width, count);
    for (size_t row = 0; chosen && row < count; row++)
        if (chosen[row])
            rows = json_appended(rows, row_to_json(sheet, &sheet->cells.items[row * width]));
    size_t missing = count - json_array_size(rows);
    json_t *note = missing
                       ? html_text("%s of %s rows are left out of this page. It has the largest "
                                   "%s of each column, and JSON with --top 0 has all.",
                                   figure_count(missing).text, figure_count(count).text,
                                   figure_count(LEADING_ROWS).text)
                       : json_string("");
    return json_pack("{sssososososo}", "title", sheet->title, "columns", columns, "rows", rows,
                     "count", chosen ? json_count(count) : NULL, "order", json_count(sheet->order),
                     "note", note);
}

json_t *sheet_finish(struct sheet *sheet)
{
    json_t *table = sheet->error ? NULL : sheet_to_json(sheet);
    vec_deinit(&sheet->cells);
    intern_deinit(&sheet->texts);
    error_destroy(sheet->error);
    return table;
}

json_t *sheet_tabs(json_t *tables, size_t first)
{
    return json_pack("{sssoso}", "type", "tables", "tables", tables, "first", json_count(first));
}
