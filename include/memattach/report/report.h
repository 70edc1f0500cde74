/* Renders a profile. */
#pragma once

#include "memattach/analysis/rows.h"

#include <stdio.h>

enum report_format {
    REPORT_TEXT,
    REPORT_JSON,
    REPORT_PPROF,
    REPORT_COLLAPSED,
    REPORT_SPEEDSCOPE,
    REPORT_HTML, /* written by html/html.h, not by the functions here */
};

struct report_options {
    enum report_format format;
    enum rows_grouping by;
    enum rows_order sort;
    uint32_t top;               /* 0 is all */
    const char *focus, *ignore; /* POSIX extended regular expressions, or null */
    bool colour;
};

/* Failed writes are left in the stream's error flag, here and below. */
MUST_CHECK struct error *report_write(FILE *file, const struct profile *profile,
                                      const struct report_options *options);

/* What changed from one profile to another, as text or JSON. */
MUST_CHECK struct error *report_write_diff(FILE *file, const struct profile *before,
                                           const struct profile *after,
                                           const struct report_options *options);
