/* Reading a file that may be gzipped. zlib passes any other through as it is. */
#pragma once

#include "memattach/base/vec.h"

#include <zlib.h>

#define UTF8_MARK "\xef\xbb\xbf"

struct text_buffer VEC(char);

/* The error that ended reading of the file; null if there was none. */
MUST_CHECK struct error *gzip_error(gzFile file);
/* Copies the start of the file to `start` as a string, and leaves it unread. Returns what follows
 * any byte order mark and white space. */
const char *gzip_peek(gzFile file, char *start, size_t size);
/* Stops early once it has more than `most` bytes, or a NUL, which no text has. */
MUST_CHECK struct error *gzip_read_text(gzFile file, size_t most, struct text_buffer *text);
