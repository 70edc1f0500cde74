/* The two forms of a verdict. */
#pragma once

#include "parts.h"

const char *status_name(const struct finding *finding);
/* Of the growth in RSS, from 0 to 1. */
double explained_share(const struct verdict *verdict);
MUST_CHECK struct error *leaks_write_text(FILE *file, const struct verdict *verdict,
                                          const struct report_options *options);
