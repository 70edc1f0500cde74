/* The opening of a verdict's report, and the words that it shares with the findings. */
#pragma once

#include "profile/parts.h"

/* The verdict, what it means for RSS, and the notes. */
void add_verdict_summary(struct block *root, const struct verdict *verdict);

static inline struct figure bytes_change(double bytes)
{
    return figure_amount(UNIT_BYTES_CHANGE, bytes, false);
}

static inline struct figure bytes_amount(double bytes)
{
    return figure_amount(UNIT_BYTES, bytes, false);
}

static inline const struct finding *first_with(const struct verdict *verdict,
                                               enum finding_status status)
{
    VEC_EACH (finding, &verdict->findings)
        if (finding->status == status)
            return finding;
    return NULL;
}

/* A file of the first release has no kinds or advice, and is shown as that release showed it. */
static inline bool has_diagnoses(const struct verdict *verdict)
{
    return verdict->findings.count && verdict->findings.items->advice;
}

static inline const char *by_the_day(struct block *block, const struct verdict *verdict,
                                     double per_minute)
{
    return has_diagnoses(verdict)
               ? block_text(block, " (%s a day)", bytes_amount(per_minute * MINUTES_A_DAY).text)
               : "";
}
