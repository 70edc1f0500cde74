/* What a verdict says about the limits of its evidence, and what to run next. */
#pragma once

#include "memattach/analysis/judge.h"

MUST_CHECK PRINTF_LIKE(2, 3) struct error *add_note(struct verdict *verdict, const char *format,
                                                    ...);

MUST_CHECK struct error *note_lack(struct verdict *verdict, const struct verdict_process *process);
MUST_CHECK struct error *note_few_readings(struct verdict *verdict, const struct series *series,
                                           size_t count);
MUST_CHECK struct error *note_block_owners(struct verdict *verdict, const struct series *series);
MUST_CHECK struct error *note_rss(struct verdict *verdict, const struct series *series,
                                  uint64_t unexplained);
/* Last, once the findings are known. */
MUST_CHECK struct error *note_caveats(struct verdict *verdict);
