/* Two profiles compared for each request or job, so that the number of runs makes no difference. */
#pragma once

#include "memattach/analysis/changes.h"

/* A request or job of either profile, or what is outside them all. */
struct context_change {
    const char *name;
    uint64_t runs_before, runs_after;
    struct profile_counts before, after; /* of all its runs */
    bool is_compared;                    /* it ran in both */
    bool estimated;
    /* Of a run, as shares of what it was before: 0.1 is 10% more, and INFINITY more than none. Each
     * is 0 if it may be noise. */
    double object_increase, byte_increase;
};

/* Points into the two profiles. */
struct comparison {
    /* Those that are compared come first, from the highest `byte_increase` down. */
    struct VEC(struct context_change) contexts;
    size_t compared;
    /* The compared contexts alone. Each is scaled down to the runs that it has in both. */
    struct selection before, after;
    uint64_t runs;

    double byte_increase; /* the highest of a compared context; with none, that of the totals */
    double most_increase; /* allowed; negative for no limit */
};

/* `comparison` starts zeroed, and needs comparison_deinit() also after an error. */
MUST_CHECK struct error *comparison_init(struct comparison *comparison,
                                         const struct selection *before,
                                         const struct selection *after, bool uses_contexts,
                                         double most_increase);
void comparison_deinit(struct comparison *comparison);

static inline bool exceeds_limit(const struct comparison *comparison, double increase)
{
    return comparison->most_increase >= 0 && increase > comparison->most_increase;
}

/* The rows of the scaled selections that differ by more than noise. As changes_init() otherwise. */
MUST_CHECK struct error *comparison_changes(const struct comparison *comparison,
                                            enum rows_grouping by, enum rows_order order,
                                            struct changes *changes);
/* Whether it differs by enough to be worth a reader's time. */
bool context_has_changed(const struct comparison *comparison, const struct context_change *context);
