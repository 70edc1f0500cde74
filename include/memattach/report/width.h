/* Measures and shortens text by the columns that it takes on a terminal. */
#pragma once

#include <stddef.h>

#define PAGE_WIDTH 100

/* Of printable UTF-8. */
int text_width(const char *text);
/* The bytes and the `width` of the longest start of printable UTF-8 that fits in `most` columns. */
size_t width_prefix(const char *text, int most, int *width);
/* A malloc'ed printable copy of at most `width` columns, with "..." for its middle if need be. */
char *text_fit(const char *text, int width);
