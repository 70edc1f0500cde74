/* Judges whether processes leak. docs/internals/verdict.md gives the rules. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/model/verdict.h"

/* `verdict` starts zeroed, points into `evidence` and `profile`, and needs verdict_deinit() also
 * after an error. With `subprocesses`, a process that is idle or new does not prevent a verdict on
 * the others. */
MUST_CHECK struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                                      const struct profile *profile, bool subprocesses);
