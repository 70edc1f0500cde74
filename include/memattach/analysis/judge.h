/* What the evidence and the profile say together. It points into both. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/analysis/growth.h"

enum outcome {
    OUTCOME_CLEAN,
    OUTCOME_INCONCLUSIVE,
    OUTCOME_GROWING
};

/* In the order of a report. */
enum finding_status {
    FINDING_GROWING,
    FINDING_UNSETTLED,
    FINDING_BOUNDED,
    FINDING_CHURN
};

/* A class, or a class at a site. */
struct finding_part {
    const char *class_name, *file;
    uint32_t line;
    uint64_t objects, bytes; /* at the end; for churn, all that were allocated */
    double objects_per_minute, bytes_per_minute;
};

struct finding_parts VEC(struct finding_part);

/* The size of a holder in one process, at each reading that counted. */
struct finding_history {
    int pid;
    struct trend_clock clock;
    uint64_t bytes[TREND_MOST_READINGS];
};

/* Figures are sums over the processes in which the holder has this status. */
struct finding {
    enum finding_status status;
    uint32_t path; /* HEAP_NONE if it has no holder */
    bool has_holder, is_text;
    bool is_native; /* its objects are blocks from malloc, and `holder_class` is their caller */
    bool is_echo;   /* of another, and so left out */
    const char *holder_class;
    uint64_t objects, bytes, length; /* at the end */
    double objects_per_minute, bytes_per_minute, length_per_minute;
    double allocated_per_minute; /* of churn */
    uint64_t born_bytes;         /* of those objects that were born since the attach */
    struct finding_parts classes, sites;
    const struct profile_stack *stack; /* or null */
    struct VEC(int) pids;
    struct VEC(struct finding_history) histories;
};

struct verdict_process {
    const struct series *series;
    enum outcome outcome;
    bool idle;
    double rss_per_minute;
};

struct verdict {
    enum outcome outcome;
    const struct evidence *evidence;
    const struct profile *profile;
    struct VEC(struct finding) findings;
    struct VEC(struct verdict_process) processes;
    struct VEC(char *) notes; /* what the evidence lacks, and what to run next */
    double rss_per_minute, explained_per_minute;
};

/* `verdict` starts zeroed, and needs verdict_deinit() also after an error. With `subprocesses`, a
 * process that is idle or young does not stand in the way of a verdict on the others. */
MUST_CHECK struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                                      const struct profile *profile, bool subprocesses);
void verdict_deinit(struct verdict *verdict);

/* The one that has the finding's stack. */
static inline const struct profile *finding_profile(const struct verdict *verdict,
                                                    const struct finding *finding)
{
    return finding->is_native ? verdict->profile->native : verdict->profile;
}
