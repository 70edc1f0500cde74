/* Reports as one HTML file that needs no network. What is embedded is bounded, and the page says
 * what was left out. Failed writes are left in the stream's error flag. */
#pragma once

#include "memattach/heap_report/heap_report.h"

#include <jansson.h>

MUST_CHECK struct error *html_write_profile(FILE *file, const struct profile *profile,
                                            const struct report_options *options);
/* `name` says where the heap came from. */
MUST_CHECK struct error *html_write_snapshot(FILE *file, const struct heap *heap,
                                             struct inventory *inventory, const char *name);
MUST_CHECK struct error *html_write_verdict(FILE *file, const struct verdict *verdict);
/* From the JSON of `memattach leaks`, which is untrusted, and has no profile. */
MUST_CHECK struct error *html_write_saved_verdict(FILE *file, json_t *saved);
