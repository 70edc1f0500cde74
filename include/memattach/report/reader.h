/* Reads saved JSON profiles, which are untrusted. */
#pragma once

#include "memattach/model/merge.h"

#include <zlib.h>

#define READER_MOST_BYTES ((size_t)1 << 30) /* of a file, once it is unzipped */

/* Appends each profile in the text: there are several when --interval wrote to a pipe. */
MUST_CHECK struct error *reader_parse(const char *text, size_t size, struct profile_list *profiles);
MUST_CHECK struct error *reader_read(gzFile file, struct profile_list *profiles);
/* The same for a file, gzipped or not; "-" is standard input. An error names the file. */
MUST_CHECK struct error *reader_load(const char *path, struct profile_list *profiles);
