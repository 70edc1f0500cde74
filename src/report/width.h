#pragma once

#include <stddef.h>

/* The bytes and the `width` of the longest start of printable UTF-8 that fits in `most` columns. */
size_t width_prefix(const char *text, int most, int *width);
