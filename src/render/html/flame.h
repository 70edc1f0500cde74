/* A tree of boxes with several measures each. Only the widest boxes are embedded. */
#pragma once

#include "document.h"

#include "memattach/base/intern.h"

#define FLAME_MOST_MEASURES 8
#define FLAME_MOST_DEPTH 512 /* the library that draws it recurses */

/* It decides a box's colour. */
enum box_kind {
    BOX_APPLICATION,
    BOX_GEM,
    BOX_RUBY,
    BOX_OBJECT,
    BOX_OTHER,
};

struct flame_measure {
    const char *title, *unit;
};

struct flame_box {
    uint32_t parent, title;
    double amounts[FLAME_MOST_MEASURES]; /* its own until the end; then with those below it */
};

/* Set the first four members and zero the rest. Box 0 is the root. */
struct flame {
    const struct flame_measure *measures; /* ends with a null title */
    const char *const *legend;            /* by kind; null for one that is not used */
    bool estimated;
    const char *heading; /* or null for the usual one */

    struct VEC(struct flame_box) boxes;
    struct intern_table titles, keys;
};

void flame_deinit(struct flame *flame);
MUST_CHECK struct error *flame_title(struct flame *flame, enum box_kind kind, const char *text,
                                     uint32_t *title);
/* Moves `box` to its child of that title, which is added if need be. */
MUST_CHECK struct error *flame_descend(struct flame *flame, uint32_t title, uint32_t *box);
/* Adds it to the page, showing the measure `first`. An empty one adds nothing. */
MUST_CHECK struct error *flame_finish(struct flame *flame, struct document *document, size_t first);
