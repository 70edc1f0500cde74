/* Saves profiles as JSON, and loads them. A saved file is untrusted. */
#pragma once

#include "memattach/model/counts.h"
#include "memattach/model/merge.h"

#include <stdio.h>
#include <zlib.h>

#define PROFILE_FILE_MOST_BYTES ((size_t)1 << 30) /* of a file, once it is unzipped */

/* Appends each profile in the text: there are several when --interval wrote to a pipe. */
MUST_CHECK struct error *profiles_parse(const char *text, size_t size,
                                        struct profile_list *profiles);
MUST_CHECK struct error *profiles_read(gzFile file, struct profile_list *profiles);
/* The same for a file, gzipped or not; "-" is standard input. An error names the file. */
MUST_CHECK struct error *profiles_load(const char *path, struct profile_list *profiles);

/* Lists sites and classes in that order. Failed writes are left in the stream's error flag. */
MUST_CHECK struct error *profile_save(FILE *file, const struct profile *profile,
                                      enum rows_order order);
