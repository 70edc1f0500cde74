/* A report as a tree of blocks, which a view builds and a renderer lays out. Text is not wrapped,
 * and the numbers of tables and charts are not formatted. Control characters are escaped as text is
 * added, so no renderer can pass them on.
 *
 * No call here needs a check. The document keeps the first error, for its renderer to return. */
#pragma once

#include "memattach/analysis/browser.h"
#include "memattach/base/scope.h"
#include "memattach/report/figure.h"
#include "memattach/report/flame.h"
#include "memattach/report/options.h"

#define TABLE_MOST_COLUMNS 12

enum medium {
    IN_TEXT = 1,
    IN_HTML = 2,
    IN_BOTH = IN_TEXT | IN_HTML,
};

enum tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_DOUBTFUL,
    TONE_BAD,
};

enum block_kind {
    BLOCK_GROUP,    /* only holds others, for the sake of its `media` */
    BLOCK_SUMMARY,  /* opens a report, with a `tone`: headlines, paragraphs and warnings */
    BLOCK_HEADLINE, /* a `detail` follows on its line, and is shortened to fit */
    BLOCK_HEADING,  /* above whatever follows */
    BLOCK_PARAGRAPH,
    BLOCK_WARNING,
    BLOCK_FOOTNOTE,
    BLOCK_FINDING, /* a status and a `detail`, above paragraphs, tables, frames and a chart */
    BLOCK_TABLE,   /* the text is its heading, and the `detail` its tab in HTML */
    BLOCK_TABS,    /* tables of which HTML shows one at a time */

    /* Text leaves these out. */
    BLOCK_FACTS,
    BLOCK_FACT,  /* a label, an `amount` and a `detail` */
    BLOCK_FRAME, /* of a stack: a method, and its place as the `detail` */
    BLOCK_CHARTS,
    BLOCK_CHART, /* a title, and lines in the unit of its `amount` */
    BLOCK_LINE,  /* a name and `points` */
    BLOCK_FLAME,
    BLOCK_BROWSER,
};

enum column_kind {
    COLUMN_FIGURE, /* aligned right, and never shortened. HTML shows only its numbers */
    COLUMN_LABEL,  /* text that is laid out as a figure is, such as a PID */
    COLUMN_NAME,   /* aligned left; names share the width that figures leave */
    COLUMN_PATH,   /* a name that may be broken between its steps; only as the last column */
    COLUMN_NOTE,   /* for HTML, which shows it in small type below the last cell */
    COLUMN_GROUP,  /* not shown: the row's group in the object browser */
};

struct column {
    const char *title;
    enum column_kind kind;
    enum unit unit;
    enum medium media;
};

struct cell {
    union {
        const char *text;
        double number;
    };
    enum unit unit;
    bool is_text, estimated;
};

/* A line below a row, in text only. */
struct row_note {
    size_t row;
    const char *text;
    const char *place; /* for a line of a stack, which may be ""; else null */
};

/* Says that a row counts one part of a flame graph. */
struct row_part {
    uint32_t row, part;
};

struct table {
    struct column columns[TABLE_MOST_COLUMNS];
    size_t column_count, row_count;
    struct VEC(struct cell) cells; /* row by row */
    struct VEC(struct row_note) notes;
    size_t text_rows, all_rows; /* text shows the first so many, and says of how many */
    const char *sorted_by;      /* the title of a column; null is the first */
    bool estimated;             /* whether the numbers that are added next are */
    const char *flame;          /* the name of the flame graph that can show its rows, or null */
    struct VEC(struct row_part) parts;
};

struct point {
    double seconds, amount;
};

struct block {
    struct document *document;
    enum block_kind kind;
    enum medium media;
    const char *text, *detail; /* never null */
    struct VEC(struct block *) children;

    enum tone tone;
    bool is_prominent; /* the tab that is open at first, or a frame of the application */
    struct cell amount;
    struct table table;
    struct VEC(struct point) points;
    struct flame flame;
    struct browser browser;
};

struct document {
    struct block root; /* its text is the title */
    struct intern_table texts;
    struct block spare; /* takes the place of any block that there is no memory for */
    struct error *error;
};

/* A document for HTML is also for text, which the page includes. `document` starts zeroed. */
struct block *document_init(struct document *document, enum report_format format);
void document_deinit(struct document *document);

void block_fail(struct block *block, struct error *error);
/* Printable text that lasts as long as the block's document. */
const char *block_text(struct block *block, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same, from malloc'ed text, which it frees. Null stands for a lack of memory. */
const char *block_take_text(struct block *block, char *text);

struct block *add_container(struct block *parent, enum block_kind kind);
struct block *add_block(struct block *parent, enum block_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* A group for one medium. If its `media` are 0, nothing will show it, and it need not be filled. */
struct block *only_in(struct block *parent, enum medium medium);
void add_warning(struct block *parent, const char *message);

/* Has text show `shown` of `count` rows. Returns how many to add, which for HTML is all. */
size_t table_limit(struct block *table, size_t shown, size_t count);
/* Starts a row. Every row has the same cells, and those of the first define the columns. A table
 * without rows is not shown. */
void table_row(struct block *table, bool estimated);
void cell_number(struct block *table, const char *title, enum unit unit, double number);
void cell_count(struct block *table, const char *title, uint64_t count);
void cell_bytes(struct block *table, const char *title, uint64_t bytes);
void cell_text(struct block *table, const char *title, enum column_kind kind, const char *format,
               ...) PRINTF_LIKE(4, 5);
/* `group` is SIZE_MAX for none. */
void cell_group(struct block *table, size_t group);
/* Has a page show, for a click on `row`, this part of the flame graph of that name. */
void table_link(struct block *table, const char *flame, size_t row, size_t part);
/* Keeps the column of the latest cell to one medium. */
void column_only_in(struct block *table, enum medium medium);
/* These add a line below the latest row: under its last column, or as a frame of its stack. */
void row_note(struct block *table, const char *format, ...) PRINTF_LIKE(2, 3);
void row_frame(struct block *table, const char *method, const char *place);
