#include "memattach/report/document.h"
#include "memattach/base/text.h"

#include <math.h>

static struct block empty_block(struct document *document, enum block_kind kind, enum medium media)
{
    return (struct block){document, kind, media, "", "", .table.text_rows = SIZE_MAX};
}

struct block *document_init(struct document *document, enum report_format format)
{
    document->root = empty_block(document, BLOCK_GROUP, format == REPORT_HTML ? IN_BOTH : IN_TEXT);
    document->spare = empty_block(document, BLOCK_GROUP, 0);
    return &document->root;
}

static void block_deinit(struct block *block)
{
    VEC_EACH (child, &block->children) {
        block_deinit(*child);
        free(*child);
    }
    vec_deinit(&block->children);
    vec_deinit(&block->table.cells);
    vec_deinit(&block->table.notes);
    vec_deinit(&block->table.parts);
    vec_deinit(&block->points);
    flame_deinit(&block->flame);
    browser_deinit(&block->browser);
}

void document_deinit(struct document *document)
{
    block_deinit(&document->root);
    block_deinit(&document->spare);
    intern_deinit(&document->texts);
    error_destroy(document->error);
}

void block_fail(struct block *block, struct error *error)
{
    error_keep_first(&block->document->error, error);
}

const char *block_take_text(struct block *block, char *text)
{
    AUTO_FREE char *printable = text ? text_to_printable(text) : NULL;
    const char *copy = "";
    free(text);
    block_fail(block, printable ? intern_string(&block->document->texts, printable, &copy)
                                : error_no_memory());
    return copy;
}

const char *block_text(struct block *block, const char *format, ...)
{
    return block_take_text(block, TEXT_OF_ARGUMENTS(format));
}

struct block *add_container(struct block *parent, enum block_kind kind)
{
    struct block *block = malloc(sizeof(*block));
    block_fail(parent, block ? VEC_RESERVE(&parent->children, parent->children.count + 1)
                             : error_no_memory());
    if (!block || parent->document->error) {
        free(block);
        return &parent->document->spare;
    }
    *block = empty_block(parent->document, kind, parent->media);
    return parent->children.items[parent->children.count++] = block;
}

struct block *add_block(struct block *parent, enum block_kind kind, const char *format, ...)
{
    struct block *block = add_container(parent, kind);
    block->text = block_take_text(block, TEXT_OF_ARGUMENTS(format));
    return block;
}

struct block *only_in(struct block *parent, enum medium medium)
{
    struct block *group = add_container(parent, BLOCK_GROUP);
    group->media &= medium;
    return group;
}

void add_warning(struct block *parent, const char *message)
{
    add_block(parent, BLOCK_WARNING, "Warning: %s", message);
}

size_t table_limit(struct block *table, size_t shown, size_t count)
{
    table->table.text_rows = shown;
    table->table.all_rows = count;
    return table->media & IN_HTML ? count : shown;
}

void table_row(struct block *table, bool estimated)
{
    table->table.row_count++;
    table->table.estimated = estimated;
}

static void add_cell(struct block *block, const char *title, enum column_kind kind,
                     struct cell cell)
{
    struct table *table = &block->table;
    if (table->row_count == 1 && table->column_count < TABLE_MOST_COLUMNS)
        table->columns[table->column_count++] = (struct column){title, kind, cell.unit, IN_BOTH};
    /* A text stands in for a number, so any number of the column gives its unit. */
    if (table->column_count && !cell.is_text)
        table->columns[table->cells.count % table->column_count].unit = cell.unit;
    block_fail(block, VEC_PUSH(&table->cells, cell));
}

void cell_number(struct block *table, const char *title, enum unit unit, double number)
{
    add_cell(table, title, COLUMN_FIGURE,
             (struct cell){.number = number, .unit = unit, .estimated = table->table.estimated});
}

void cell_count(struct block *table, const char *title, uint64_t count)
{
    cell_number(table, title, UNIT_COUNT, (double)count);
}

void cell_bytes(struct block *table, const char *title, uint64_t bytes)
{
    cell_number(table, title, UNIT_BYTES, (double)bytes);
}

void cell_text(struct block *table, const char *title, enum column_kind kind, const char *format,
               ...)
{
    const char *text = block_take_text(table, TEXT_OF_ARGUMENTS(format));
    add_cell(table, title, kind, (struct cell){.text = text, .is_text = true});
}

void cell_group(struct block *table, size_t group)
{
    add_cell(table, "", COLUMN_GROUP,
             (struct cell){.number = group == SIZE_MAX ? NAN : (double)group});
    column_only_in(table, IN_HTML);
}

void table_link(struct block *table, const char *flame, size_t row, size_t part)
{
    table->table.flame = flame;
    block_fail(table,
               VEC_PUSH(&table->table.parts, (struct row_part){(uint32_t)row, (uint32_t)part}));
}

void column_only_in(struct block *table, enum medium medium)
{
    if (table->table.row_count == 1 && table->table.column_count)
        table->table.columns[table->table.column_count - 1].media = medium;
}

static void add_note(struct block *table, const char *text, const char *place)
{
    block_fail(table, VEC_PUSH(&table->table.notes,
                               (struct row_note){table->table.row_count - 1, text, place}));
}

void row_note(struct block *table, const char *format, ...)
{
    add_note(table, block_take_text(table, TEXT_OF_ARGUMENTS(format)), NULL);
}

void row_frame(struct block *table, const char *method, const char *place)
{
    add_note(table, block_text(table, "%s", method), block_text(table, "%s", place));
}
