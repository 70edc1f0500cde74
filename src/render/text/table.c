/* Lays out a table. Figures are whole, and names are shortened to fit the page. */
#include "page.h"

#include <string.h>

#define GAP 2
#define NARROWEST_NAME 8
#define FRAME_INDENT 4 /* also the furthest left that a long note starts */
#define METHOD_WIDTH 44
#define ARROW " -> "

/* A column that text does not show has a width of -1. */
struct layout {
    struct page *page;
    const struct table *table;
    int widths[TABLE_MOST_COLUMNS];
    int last_column_at;
};

static bool is_name(const struct column *column)
{
    return column->kind != COLUMN_FIGURE && column->kind != COLUMN_LABEL;
}

static const char *text_of(const struct cell *cell, struct figure *figure)
{
    if (cell->is_text)
        return cell->text;
    *figure = figure_amount(cell->unit, cell->number, cell->estimated);
    return figure->text;
}

/* The last column holds what the table is about, so it may be twice as wide as other names. */
static int *name_to_narrow(struct layout *layout)
{
    int *chosen = NULL, most = 0;
    for (size_t i = 0; i < layout->table->column_count; i++) {
        int *width = &layout->widths[i];
        int claim = i + 1 == layout->table->column_count ? *width : *width * 2;
        if (is_name(&layout->table->columns[i]) && *width > NARROWEST_NAME && claim > most) {
            chosen = width;
            most = claim;
        }
    }
    return chosen;
}

static void choose_widths(struct layout *layout, size_t rows)
{
    const struct table *table = layout->table;
    int total = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        int width = table->columns[i].media & IN_TEXT ? text_width(table->columns[i].title) : -1;
        for (size_t row = 0; width >= 0 && row < rows; row++) {
            int needed = text_width(
                text_of(&table->cells.items[row * table->column_count + i], &(struct figure){0}));
            width = MAX(width, needed);
        }
        layout->widths[i] = MIN(width, layout->page->width);
        total += width < 0 ? 0 : GAP + layout->widths[i];
    }
    for (int *name; total > layout->page->width && (name = name_to_narrow(layout)); total--)
        --*name;
    layout->last_column_at = total - layout->widths[table->column_count - 1];
}

/* The bytes of as many whole steps of a path as fit, or of the first. */
static int fitting_steps(const char *path, int width)
{
    const char *end = strstr(path, ARROW);
    if (!end || strlen(path) <= (size_t)width)
        return (int)strlen(path);
    for (const char *next; (next = strstr(end + 1, ARROW)) && next - path <= width;)
        end = next;
    return (int)(end - path);
}

/* Starts under the last column, or further left if the text needs more space. */
static void put_below(const struct layout *layout, int indent, const char *text)
{
    int latest = layout->page->width - text_width(text);
    page_line(layout->page, STYLE_FAINT,
              MAX(FRAME_INDENT, MIN(layout->last_column_at + indent, latest)), "%s", text);
}

static void put_line(const struct layout *layout, enum style style, const char *const *texts)
{
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&line, &size);
    for (size_t i = 0; stream && i < layout->table->column_count; i++) {
        if (layout->widths[i] < 0)
            continue;
        AUTO_FREE char *text = page_fit(layout->page, texts[i], layout->widths[i]);
        int padding = text ? layout->widths[i] - text_width(text) : 0;
        int before = is_name(&layout->table->columns[i]) ? 0 : padding;
        (void)fprintf(stream, "%*s%s%*s", GAP + before, "", text ? text : "", padding - before, "");
    }
    if (!stream || fclose(stream) || !line) {
        error_keep_first(&layout->page->error, error_no_memory());
        return;
    }
    while (size && line[size - 1] == ' ')
        size--;
    page_put(layout->page, style, 0, line, size);
}

/* A path that is too long for its cell goes on in the lines below, broken between its steps. */
static void put_row(const struct layout *layout, const struct cell *cells)
{
    size_t last = layout->table->column_count - 1;
    struct figure figures[TABLE_MOST_COLUMNS];
    const char *texts[TABLE_MOST_COLUMNS] = {0};
    for (size_t i = 0; i <= last; i++)
        texts[i] = text_of(&cells[i], &figures[i]);
    if (layout->table->columns[last].kind != COLUMN_PATH) {
        put_line(layout, STYLE_PLAIN, texts);
        return;
    }
    const char *rest = texts[last];
    for (int indent = 0; !indent || *rest++; indent = INDENT) {
        size_t size = (size_t)fitting_steps(rest, layout->widths[last] - indent);
        AUTO_FREE char *steps = strndup(rest, size);
        texts[last] = steps;
        if (indent && steps)
            put_below(layout, indent, steps);
        else
            put_line(layout, STYLE_PLAIN, texts);
        rest += size;
    }
}

static void put_note(const struct layout *layout, const struct row_note *note)
{
    struct page *page = layout->page;
    if (!note->place) {
        put_below(layout, 0, note->text);
    } else if (!*note->place) {
        page_line(page, STYLE_FAINT, FRAME_INDENT, "%s", note->text);
    } else {
        AUTO_FREE char *method = page_fit(page, note->text, METHOD_WIDTH);
        AUTO_FREE char *place =
            page_fit(page, note->place, page->width - FRAME_INDENT - METHOD_WIDTH - GAP);
        if (method && place)
            page_line(page, STYLE_FAINT, FRAME_INDENT, "%s%*s%s", method,
                      METHOD_WIDTH - text_width(method) + GAP, "", place);
    }
}

void page_table(struct page *page, const struct block *block)
{
    const struct table *table = &block->table;
    struct layout layout = {.page = page, .table = table};
    size_t rows = MIN(table->cells.count / table->column_count, table->text_rows), note = 0;
    if (*block->text && rows < table->all_rows)
        page_line(page, STYLE_HEADING, 0, "%s (%s of %s)", block->text, figure_count(rows).text,
                  figure_count(table->all_rows).text);
    else if (*block->text)
        page_line(page, STYLE_HEADING, 0, "%s", block->text);

    const char *titles[TABLE_MOST_COLUMNS] = {0};
    for (size_t i = 0; i < table->column_count; i++)
        titles[i] = table->columns[i].title;
    choose_widths(&layout, rows);
    put_line(&layout, STYLE_FAINT, titles);
    for (size_t row = 0; row < rows && !page->error; row++) {
        put_row(&layout, &table->cells.items[row * table->column_count]);
        for (; note < table->notes.count && table->notes.items[note].row == row; note++)
            put_note(&layout, &table->notes.items[note]);
    }
}
