/* The parts of a profile's page, which a leak verdict's has too. */
#pragma once

#include "document.h"

#include "memattach/report/report.h"

#define CHART_MOST_LINES 16

void add_timeline(struct document *document, const struct profile *profile);
MUST_CHECK struct error *add_stacks(struct document *document, const struct selection *selection,
                                    const struct report_options *options);
void add_tables(struct document *document, const struct selection *selection,
                const struct report_options *options);
/* The same for a selection of blocks from malloc, and the division of RSS. */
MUST_CHECK struct error *add_native_stacks(struct document *document,
                                           const struct selection *native);
void add_native_tables(struct document *document, const struct selection *native,
                       const struct memory_parts *memory);
/* All of the above, and the small print at the end of `text`, the profile's text report. */
MUST_CHECK struct error *add_details(struct document *document, const struct selection *selection,
                                     const struct report_options *options, const char *text);
/* "PID 4121, Ruby 3.1.2, 15.0 s: puma". Malloc'ed, or null. */
char *profile_title(const struct profile *profile);
