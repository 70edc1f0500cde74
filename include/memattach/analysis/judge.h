/* Judges whether processes leak. docs/internals/verdict.md gives the principles. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/model/verdict.h"

struct judge_options {
    /* A process that is idle or new does not prevent a verdict on the others. */
    bool subprocesses;
    /* These keep a finding out of the verdict. */
    const char *ignore;      /* a POSIX extended regular expression, or null */
    double least_per_minute; /* bytes */
};

/* `verdict` starts zeroed, points into `evidence` and `profile`, and needs verdict_deinit() also
 * after an error. */
MUST_CHECK struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                                      const struct profile *profile,
                                      const struct judge_options *options);
