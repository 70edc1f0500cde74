/* Saves profiles as JSON, and loads them. A saved file is untrusted. */
#pragma once

#include "memattach/model/counts.h"

#include <stdio.h>
#include <zlib.h>

/* Appends each profile in the text: there are several when --interval wrote to a pipe. */
MUST_CHECK struct error *profiles_parse(const char *text, size_t size,
                                        struct profile_list *profiles);
/* The same for a file. Its size, or 0 if that is not known, lets a huge one be refused unread. */
MUST_CHECK struct error *profiles_load(gzFile file, size_t file_size,
                                       struct profile_list *profiles);

/* Lists sites and classes in that order. Failed writes are left in the stream's error flag. */
MUST_CHECK struct error *profile_save(FILE *file, const struct profile *profile,
                                      enum rows_order order);
