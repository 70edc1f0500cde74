/* Lines of text for a terminal. No line is wider than the page. */
#pragma once

#include "../formats.h"
#include "memattach/report/width.h"

#define INDENT 2

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_WARNING,
};

/* After a failure, nothing more is written. */
struct page {
    FILE *file;
    int width;
    bool colour;
    struct error *error;
};

/* Malloc'ed and printable, with "..." for its middle if need be. Null fails the page. */
char *page_fit(struct page *page, const char *text, int width);
/* The first `size` bytes of printable text. Cuts off what does not fit, and returns the bytes that
 * did. */
size_t page_put(struct page *page, enum style style, int indent, const char *text, size_t size);
/* One line of any text, shortened if need be. */
void page_line(struct page *page, enum style style, int indent, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Printable text, wrapped at spaces, with later lines indented further. */
void page_paragraph(struct page *page, enum style style, int indent, const char *text);
/* Its heading and its rows. */
void page_table(struct page *page, const struct block *block);
