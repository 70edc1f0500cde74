/* Renders what snapshots tell, as text or JSON. Failed writes are left in the stream's error flag.
 */
#pragma once

#include "memattach/analysis/growth.h"
#include "memattach/analysis/inventory.h"
#include "memattach/analysis/judge.h"
#include "memattach/analysis/why.h"
#include "memattach/report/report.h"

MUST_CHECK struct error *heap_report_inventory(FILE *file, const struct inventory *inventory,
                                               const struct report_options *options);
MUST_CHECK struct error *heap_report_why(FILE *file, const struct why *why,
                                         const struct report_options *options);
MUST_CHECK struct error *heap_report_diff(FILE *file, const struct growth_input *input,
                                          const struct growth *growth,
                                          const struct report_options *options);
MUST_CHECK struct error *heap_report_leaks(FILE *file, const struct verdict *verdict,
                                           const struct report_options *options);
/* "clean", "inconclusive" or "growing". */
const char *heap_report_outcome(enum outcome outcome);
