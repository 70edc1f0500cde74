#include "width.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/report/layout.h"

#include <string.h>

#define GAP 2
#define HANGING_INDENT 2
#define NARROWEST_NAME 8
/* A note that needs more room starts further left, but not left of this. */
#define LEAST_NOTE_INDENT 4

struct table_cell {
    char *text; /* printable */
    bool is_note;
    size_t column;
};

static const char *const escapes[] = {
    [STYLE_HEADING] = "\033[1m", [STYLE_FAINT] = "\033[2m", [STYLE_WARNING] = "\033[1;33m"};

static char *or_fail(struct page *page, char *text)
{
    if (!text)
        error_keep_first(&page->error, error_no_memory());
    return text;
}

/* Frees `text`. */
static char *make_printable(struct page *page, char *text)
{
    char *printable = text ? text_to_printable(text) : NULL;
    free(text);
    return or_fail(page, printable);
}

/* Cuts off what does not fit. Returns the bytes that did. */
static size_t put(struct page *page, enum page_style style, int indent, const char *text,
                  size_t size)
{
    int width;
    indent = MAX(0, MIN(indent, page->width));
    size_t fitting = width_prefix(text, page->width - indent, &width);
    size = MIN(size, fitting);
    if (page->error)
        return size;
    bool styled = page->colour && escapes[style];
    (void)fprintf(page->file, "%*s%s%.*s%s\n", indent, "", styled ? escapes[style] : "", (int)size,
                  text, styled ? "\033[0m" : "");
    page->lines++;
    return size;
}

static void put_fitted(struct page *page, enum page_style style, int indent, const char *text)
{
    AUTO_FREE char *fitted = text ? or_fail(page, layout_fit(text, page->width - indent)) : NULL;
    if (fitted)
        put(page, style, indent, fitted, strlen(fitted));
}

void page_line(struct page *page, enum page_style style, const char *format, ...)
{
    AUTO_FREE char *text = make_printable(page, TEXT_OF_ARGUMENTS(format));
    put_fitted(page, style, 0, text);
}

void page_paragraph(struct page *page, enum page_style style, const char *format, ...)
{
    AUTO_FREE char *text = make_printable(page, TEXT_OF_ARGUMENTS(format));
    int indent = 0, width;
    for (const char *at = text; at && *at; at += strspn(at, " "), indent = HANGING_INDENT) {
        size_t size = width_prefix(at, page->width - indent, &width);
        const char *space = at[size] ? memrchr(at, ' ', size + 1) : NULL;
        if (!size)
            break;
        at += put(page, style, indent, at, space && space > at ? (size_t)(space - at) : size);
    }
}

void page_blank(struct page *page)
{
    put(page, STYLE_PLAIN, 0, "", 0);
}

struct error *page_finish(struct page *page)
{
    struct error *error = page->error;
    page->error = NULL;
    return error;
}

static void add_cell(struct table *table, struct table_cell cell)
{
    struct error *error = VEC_PUSH(&table->cells, cell);
    if (error)
        free(cell.text);
    error_keep_first(&table->page->error, error);
}

void table_column(struct table *table, enum column_kind kind, const char *title)
{
    if (table->column_count == TABLE_MOST_COLUMNS) {
        error_keep_first(&table->page->error, error_new("a table has too many columns"));
        return;
    }
    table->kinds[table->column_count++] = kind;
    table_cell(table, "%s", title);
}

void table_cell(struct table *table, const char *format, ...)
{
    size_t column = table->cell_count++ % table->column_count;
    char *text = make_printable(table->page, TEXT_OF_ARGUMENTS(format));
    add_cell(table, (struct table_cell){text, false, column});
}

void table_note(struct table *table, size_t column, const char *format, ...)
{
    char *text = make_printable(table->page, TEXT_OF_ARGUMENTS(format));
    add_cell(table, (struct table_cell){text, true, column});
}

/* The last column holds what the table is about, so it may be twice as wide as other names. */
static int *name_to_narrow(const struct table *table, int *widths)
{
    int *chosen = NULL, most = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        int claim = i + 1 == table->column_count ? widths[i] : widths[i] * 2;
        if (table->kinds[i] == COLUMN_NAME && widths[i] > NARROWEST_NAME && claim > most) {
            chosen = &widths[i];
            most = claim;
        }
    }
    return chosen;
}

static void choose_widths(const struct table *table, int *widths)
{
    VEC_EACH (cell, &table->cells) {
        int width = cell->is_note ? 0 : layout_width(cell->text);
        widths[cell->column] = MAX(widths[cell->column], MIN(width, table->page->width));
    }
    int total = 0;
    for (size_t i = 0; i < table->column_count; i++)
        total += GAP + widths[i];
    for (int *name; total > table->page->width && (name = name_to_narrow(table, widths)); total--)
        --*name;
}

static void print_row(const struct table *table, const struct table_cell *cells, const int *widths)
{
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&line, &size);
    for (size_t i = 0; stream && i < table->column_count; i++) {
        AUTO_FREE char *text = or_fail(table->page, layout_fit(cells[i].text, widths[i]));
        int padding = text ? widths[i] - layout_width(text) : 0;
        int before = table->kinds[i] == COLUMN_FIGURE ? padding : 0;
        (void)fprintf(stream, "%*s%s%*s", GAP + before, "", text ? text : "", padding - before, "");
    }
    if (!stream || fclose(stream)) {
        or_fail(table->page, NULL);
        return;
    }
    while (size && line[size - 1] == ' ')
        size--;
    put(table->page, cells == table->cells.items ? STYLE_FAINT : STYLE_PLAIN, 0, line, size);
}

static void print_note(const struct table *table, const struct table_cell *note, const int *widths)
{
    int indent = GAP;
    for (size_t i = 0; i < note->column; i++)
        indent += widths[i] + GAP;
    int fitting = table->page->width - layout_width(note->text);
    put_fitted(table->page, STYLE_FAINT, MAX(LEAST_NOTE_INDENT, MIN(indent, fitting)), note->text);
}

void table_print(struct table *table)
{
    int widths[TABLE_MOST_COLUMNS] = {0};
    if (!table->page->error)
        choose_widths(table, widths);
    for (size_t i = 0; i < table->cells.count && !table->page->error; i++) {
        const struct table_cell *cell = &table->cells.items[i];
        if (cell->is_note)
            print_note(table, cell, widths);
        else if (cell->column + 1 == table->column_count)
            print_row(table, cell - cell->column, widths);
    }
    VEC_EACH (cell, &table->cells)
        free(cell->text);
    vec_deinit(&table->cells);
}
