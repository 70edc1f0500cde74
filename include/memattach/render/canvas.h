/* One screenful, as pieces of text at places. Whatever passes through is escaped for the terminal,
 * and nothing lies outside the edges. */
#pragma once

#include "memattach/base/vec.h"

#include <stdbool.h>

enum ink {
    INK_PLAIN,
    INK_STRONG,
    INK_FAINT,
    INK_WARNING,
    INK_TITLES, /* of a table's columns */
    INK_SORTED, /* the title of the one that gives the order */
    INK_CURSOR,
    INK_MEMORY,
    INK_RATE,
    INK_GC,
    INK_MAJOR_GC,
    INK_COUNT,
};

struct span {
    int y, x;
    enum ink ink;
    char *text; /* printable UTF-8, or ASCII if the canvas has no `unicode` */
};

/* Set the first three members, and zero the rest. Later spans cover earlier ones. */
struct canvas {
    int width, height;
    bool unicode;
    struct VEC(struct span) spans;
    struct error *error; /* the first; the calls below need no check */
};

void canvas_deinit(struct canvas *canvas);

/* Shortens the text to `width` columns and to the edge. Returns the column after it. */
int canvas_put(struct canvas *canvas, int y, int x, int width, enum ink ink, const char *format,
               ...) PRINTF_LIKE(6, 7);
/* Aligned right within `width` columns. */
void canvas_put_right(struct canvas *canvas, int y, int x, int width, enum ink ink,
                      const char *text);
void canvas_fill(struct canvas *canvas, int y, enum ink ink);
/* The columns that the text would take. */
int canvas_measure(const struct canvas *canvas, const char *text);
/* A bar that fills `share` of `height` lines from `y` down. It is never quite empty. */
void canvas_bar(struct canvas *canvas, int y, int x, int height, enum ink ink, double share);
