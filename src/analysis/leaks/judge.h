/* What the parts of the judge share. */
#pragma once

#include "memattach/analysis/growth.h"
#include "memattach/analysis/judge.h"
#include "memattach/base/scope.h"

/* Readings over less time than this show nothing. */
#define LEAST_SECONDS 1.0
/* The least growth that counts when it is spread over many holders or sites. */
#define LEAST_SPREAD_BYTES (64 << 10)

struct judge {
    struct verdict *verdict;
    const struct evidence *evidence;
    struct intern_table finding_keys; /* an id is an index in the verdict's findings */

    /* The process that is being judged. */
    const struct series *series;
    struct verdict_process *process;
};

/* judge_process.c: adds the findings of the process, and sets its outcome. */
MUST_CHECK struct error *judge_process(struct judge *judge, bool *lacks_evidence);
/* judge_blocks.c: with --native, adds the findings among malloc blocks, after those among objects.
 * `gain` gets the bytes by which they grew. */
MUST_CHECK struct error *judge_blocks(struct judge *judge, uint64_t *gain);

/* findings.c */
double per_minute(const struct trend_clock *clock, uint64_t at_start, uint64_t at_end);
void finding_size_add(struct finding_size *sum, struct finding_size size);
/* Adds the part to the one with the same class and site, if there is one. */
MUST_CHECK struct error *finding_parts_add(struct finding_parts *parts, struct finding_part part);
/* Adds the sizes of the finding in the process that is being judged, one for each reading. */
MUST_CHECK struct error *finding_add_history(const struct judge *judge, struct finding *finding,
                                             const struct trend_clock *clock, const double *bytes);
MUST_CHECK struct error *findings_add_holder(struct judge *judge, const struct trend_clock *clock,
                                             const struct growth_holder *holder);
/* Adds churn from the profile, drops what is not worth a reader's time, and sorts. */
MUST_CHECK struct error *findings_finish(struct judge *judge);

/* judge.c: seconds since the start of the run, to the millisecond. */
double seconds_into_run(const struct judge *judge, double time);

/* notes.c: the limits of the evidence on the process that is being judged, and what to run next. */
MUST_CHECK struct error *note_lack_of_evidence(struct judge *judge);
MUST_CHECK struct error *note_few_readings(struct judge *judge, size_t count);
MUST_CHECK struct error *note_block_owners(struct judge *judge);
MUST_CHECK struct error *note_rss(struct judge *judge, uint64_t unexplained);
/* Those of the whole run, once the findings are known. */
MUST_CHECK struct error *note_caveats(struct judge *judge);
