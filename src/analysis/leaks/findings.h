/* The findings of a verdict, as they are collected from each process. */
#pragma once

#include "memattach/analysis/judge.h"

double per_minute(const struct trend_clock *clock, uint64_t at_start, uint64_t at_end);

/* Adds it to the one with the same class and site, if there is one. */
MUST_CHECK struct error *finding_parts_add(struct finding_parts *parts, struct finding_part part);
MUST_CHECK struct error *findings_add_holder(struct verdict *verdict, struct intern_table *known,
                                             const struct series *series,
                                             const struct trend_clock *clock,
                                             const struct growth_holder *holder);
/* Adds churn from the profile, drops what is not worth a reader's time, and sorts. */
MUST_CHECK struct error *findings_finish(struct verdict *verdict);
void finding_deinit(struct finding *finding);
