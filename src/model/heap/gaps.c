#include "memattach/base/text.h"
#include "memattach/model/heap_gaps.h"

#include <stdio.h>

PRINTF_LIKE(3, 4)
static void add(struct gap_warnings *warnings, const char *code, const char *format, ...)
{
    struct gap_warning *warning = &warnings->items[warnings->count++];
    warning->code = code;
    PRINT_ARGUMENTS(warning->message, format);
}

static void add_crashes(struct gap_warnings *warnings, const char *code, const char *subject,
                        const char *part, uint64_t count)
{
    if (count)
        add(warnings, code,
            "%s lacks %s of %lu of its objects: asking for that crashed, in the forked copy only",
            subject, part, count);
}

struct gap_warnings gaps_describe(const struct heap_gaps *gaps, const char *subject)
{
    struct gap_warnings warnings = {0};
    if (gaps->dropped)
        add(&warnings, "dropped",
            "%s may have wrong or missing sites, as the profile that gave them fell behind and "
            "dropped %lu events. Objects, sizes and paths are not affected. Give memattach more "
            "CPU, and profile anew",
            subject, gaps->dropped);
    if (gaps->sample_rate > 1)
        add(&warnings, "sampled",
            "%s has sites for only 1 new object in %lu, as its profile ran with --sample. Counts "
            "by site are not scaled up",
            subject, gaps->sample_rate);
    add_crashes(&warnings, "unsized", subject, "the size", gaps->unsized);
    add_crashes(&warnings, "unread", subject, "some references", gaps->unread);
    add_crashes(&warnings, "unlabelled", subject, "names for the references", gaps->unlabelled);
    return warnings;
}
