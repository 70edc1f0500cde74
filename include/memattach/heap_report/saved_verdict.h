/* The JSON that `memattach leaks` writes, read back. It is untrusted. */
#pragma once

#include "memattach/base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <zlib.h>

#define SAVED_VERDICT_MOST_BYTES ((size_t)1 << 26)

/* Whether the file starts as a verdict does. What this reads, it puts back. */
bool saved_verdict_is_next(gzFile file);
MUST_CHECK struct error *saved_verdict_read(gzFile file, json_t **saved);
/* The text report, as it was when the verdict was saved. */
MUST_CHECK struct error *saved_verdict_write_text(FILE *file, const json_t *saved);
