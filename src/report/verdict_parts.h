/* What the report on an incident takes from that on a verdict. */
#pragma once

#include "memattach/report/views.h"

/* The summary, the findings and the parts of RSS. */
void add_verdict(struct block *root, const struct verdict *verdict,
                 const struct report_options *options);
/* Text has the innermost Ruby frames, and then those of the application. A page can show all. */
void add_stack(struct block *card, const char *directory, const struct profile_frame *frames,
               size_t count);
const char *rss_part_name(enum rss_part part);
