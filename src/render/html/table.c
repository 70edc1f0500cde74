/* A table that the reader can sort. Of a long one, only the rows that lead in some column are
 * embedded. */
#include "html.h"

#include <math.h>
#include <string.h>

#define MOST_WHOLE_ROWS 10000
#define LEADING_ROWS 3000 /* of each column, in a longer table */

struct ranked {
    double amount;
    size_t row;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->amount != b->amount ? COMPARE(b->amount, a->amount) : COMPARE(a->row, b->row);
}

static double number_of(const struct cell *cell)
{
    return cell->is_text ? NAN : cell->number;
}

/* A flag for each row. Malloc'ed, or null. */
static bool *choose_rows(const struct table *table, size_t rows)
{
    AUTO_FREE struct ranked *ranks = calloc(rows + 1, sizeof(*ranks));
    bool *chosen = ranks ? calloc(rows + 1, sizeof(*chosen)) : NULL;
    if (chosen && rows <= MOST_WHOLE_ROWS)
        return memset(chosen, true, rows);
    for (size_t i = 0; chosen && i < table->column_count; i++) {
        if (table->columns[i].kind != COLUMN_FIGURE || table->columns[i].unit == UNIT_SHARE)
            continue;
        for (size_t row = 0; row < rows; row++)
            ranks[row] = (struct ranked){
                fmax(number_of(&table->cells.items[row * table->column_count + i]), 0), row};
        qsort(ranks, rows, sizeof(*ranks), compare_ranked);
        for (size_t rank = 0; rank < LEADING_ROWS && ranks[rank].amount > 0; rank++)
            chosen[ranks[rank].row] = true;
    }
    return chosen;
}

/* The last cell of a row has a bit for each of its cells that is an estimate. */
static json_t *json_row(const struct table *table, const struct cell *cells)
{
    json_t *row = json_array();
    uint64_t estimated = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        bool is_text = cells[i].is_text && table->columns[i].kind != COLUMN_FIGURE;
        if (!(table->columns[i].media & IN_HTML))
            continue;
        estimated |= (uint64_t)cells[i].estimated << json_array_size(row);
        row = json_appended(row,
                            is_text ? html_name(cells[i].text) : html_number(number_of(&cells[i])));
    }
    return json_appended(row, json_count(estimated));
}

/* `order` gets the index of the column to sort by. */
static json_t *json_columns(const struct table *table, size_t *order)
{
    static const char *const units[] = {[COLUMN_LABEL] = "text",
                                        [COLUMN_NAME] = "text",
                                        [COLUMN_PATH] = "text",
                                        [COLUMN_NOTE] = "note",
                                        [COLUMN_GROUP] = "group"};
    json_t *columns = json_array();
    *order = table->columns->kind == COLUMN_GROUP;
    for (const struct column *at = table->columns; at < table->columns + table->column_count;
         at++) {
        if (!(at->media & IN_HTML))
            continue;
        if (table->sorted_by && !strcmp(at->title, table->sorted_by))
            *order = json_array_size(columns);
        const char *unit = at->kind == COLUMN_FIGURE ? html_unit(at->unit) : units[at->kind];
        columns = json_appended(columns, json_pack("{ssss}", "title", at->title, "unit", unit));
    }
    return json_appended(columns, json_pack("{ssss}", "title", "", "unit", "estimated"));
}

static const struct flame *find_flame(const struct block *block, const char *name)
{
    const struct flame *found = NULL;
    if (block->kind == BLOCK_FLAME && !strcmp(block->flame.name, name))
        return &block->flame;
    for (size_t i = 0; !found && i < block->children.count; i++)
        found = find_flame(block->children.items[i], name);
    return found;
}

/* What one row counts of a flame graph. */
struct row_link {
    json_t *steps; /* from each part's place to the next, which are shorter than the places */
    uint32_t place;
    bool lost_parts;
    double lost[FLAME_MOST_MEASURES]; /* in parts whose boxes are left out of the page */
};

static void link_part(struct row_link *link, const struct flame_part *part)
{
    if (part->place != FLAME_LEFT_OUT) {
        link->steps =
            json_appended(link->steps, json_integer((json_int_t)part->place - link->place));
        link->place = part->place;
        return;
    }
    for (size_t i = 0; i < FLAME_MOST_MEASURES; i++) {
        link->lost[i] += part->amounts[i];
        link->lost_parts |= part->amounts[i] > 0;
    }
}

/* A FlameLinks of page/blocks.d.ts, or JSON's null if no flame graph can show the rows. */
static json_t *json_links(const struct block *block, const bool *chosen, size_t count)
{
    const struct table *table = &block->table;
    const struct flame *flame =
        table->flame ? find_flame(&block->document->root, table->flame) : NULL;
    if (!flame)
        return json_null();
    AUTO_FREE struct row_link *links = calloc(count + 1, sizeof(*links));
    if (!links)
        return NULL;
    for (size_t row = 0; row < count; row++)
        links[row].steps = chosen[row] ? json_array() : NULL;
    VEC_EACH (each, &table->parts)
        if (each->row < count && chosen[each->row] && each->part < flame->parts.count)
            link_part(&links[each->row], &flame->parts.items[each->part]);
    json_t *rows = json_array();
    for (size_t row = 0; row < count; row++) {
        const struct row_link *link = &links[row];
        if (chosen[row])
            rows = json_appended(rows,
                                 link->lost_parts
                                     ? json_pack("[oo]", link->steps,
                                                 html_with_amounts(json_array(), flame, link->lost))
                                     : json_pack("[o]", link->steps));
    }
    return json_pack("{ssso}", "name", flame->name, "rows", rows);
}

json_t *html_table(const struct block *block)
{
    const struct table *table = &block->table;
    size_t count = table->cells.count / table->column_count, order;
    AUTO_FREE bool *chosen = choose_rows(table, count);
    if (!chosen)
        return NULL;
    json_t *columns = json_columns(table, &order), *rows = json_array();
    for (size_t row = 0; row < count; row++)
        if (chosen[row])
            rows = json_appended(rows,
                                 json_row(table, &table->cells.items[row * table->column_count]));
    size_t missing = count - json_array_size(rows);
    json_t *note = missing
                       ? json_sprintf("%s of %s rows are left out of this page. It has the "
                                      "largest %s of each column, and JSON with --top 0 has all.",
                                      figure_count(missing).text, figure_count(count).text,
                                      figure_count(LEADING_ROWS).text)
                       : json_string("");
    return json_pack("{sssssososososbsoso}", "type", "table", "title",
                     *block->detail ? block->detail : block->text, "columns", columns, "rows", rows,
                     "count", json_count(count), "order", json_count(order), "first",
                     block->is_prominent, "note", note, "flame", json_links(block, chosen, count));
}
