/* A flame graph: a tree of boxes, each with an amount for every measure. Its amounts may come in
 * numbered parts, so that a row of a table can name those that it counts; see table_link(). */
#pragma once

#include "memattach/base/intern.h"

#define FLAME_MOST_MEASURES 6
#define FLAME_MOST_DEPTH 512 /* the library that draws it recurses */
#define FLAME_LEFT_OUT UINT32_MAX

struct block;

/* Decides a box's colour. */
enum box_kind {
    BOX_APPLICATION,
    BOX_GEM,
    BOX_RUBY,
    BOX_C_METHOD,
    BOX_OBJECT,
    BOX_OTHER,
};

struct flame_measure {
    const char *title;
    bool is_bytes;
    const char *column; /* the title of the same measure in tables, or null */
};

struct flame_box {
    uint32_t parent, title;
    double amounts[FLAME_MOST_MEASURES]; /* its own, besides those of its parts and children */
};

struct flame_part {
    uint32_t box;
    double amounts[FLAME_MOST_MEASURES];
    /* Set by add_flame(): its index among the parts that kept their box, or FLAME_LEFT_OUT. */
    uint32_t place;
};

/* Set the first four members and zero the rest. Box 0 is the root. */
struct flame {
    const struct flame_measure *measures; /* ends with a null title */
    const char *legend[BOX_OTHER + 1];    /* by kind; null for one that is not used */
    size_t first_measure;                 /* the one that is shown at first */
    const char *name;                     /* for table_link() and the page's URL; null is "flame" */

    bool estimated, bytes_estimated;
    bool is_partial; /* the narrowest boxes were dropped */
    struct VEC(struct flame_box) boxes;
    struct VEC(struct flame_part) parts;
    struct intern_table titles;   /* a digit for the kind, and then the text */
    struct intern_table children; /* a parent and a title; the id is the child's index less 1 */
};

void flame_deinit(struct flame *flame);
/* A null `text` stands for a lack of memory. */
MUST_CHECK struct error *flame_title(struct flame *flame, enum box_kind kind, const char *text,
                                     uint32_t *title);
/* Moves `box` to its child of that title, which is added if need be. */
MUST_CHECK struct error *flame_descend(struct flame *flame, uint32_t title, uint32_t *box);
/* Both of those in one. */
MUST_CHECK struct error *flame_enter(struct flame *flame, enum box_kind kind, const char *text,
                                     uint32_t *box);
/* Copies the widest boxes into a document, and moves the parts there. The amounts of a box that is
 * left out go to the nearest box above it. An empty graph adds nothing. */
MUST_CHECK struct error *add_flame(struct block *parent, const char *heading, struct flame *flame);
