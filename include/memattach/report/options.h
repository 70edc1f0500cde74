/* What the user chose about a report. */
#pragma once

#include "memattach/analysis/rows.h"

enum report_format {
    REPORT_TEXT,
    REPORT_JSON,
    REPORT_PPROF,
    REPORT_COLLAPSED,
    REPORT_SPEEDSCOPE,
    REPORT_HTML,
};

struct report_options {
    enum report_format format;
    enum rows_grouping by;
    enum rows_order sort;
    uint32_t top;               /* 0 is all */
    const char *focus, *ignore; /* POSIX extended regular expressions, or null */
    bool colour;
};

/* How many of `count` rows --top lets through. */
static inline size_t rows_shown(const struct report_options *options, size_t count)
{
    return options->top && options->top < count ? options->top : count;
}
