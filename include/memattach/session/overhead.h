/* A model of what the hooks cost the target. docs/performance.md says how near it comes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Readings of this machine's speed, where 1 is the speed that the model's costs are for. It takes
 * many, since a shared machine's speed changes from moment to moment. */
struct speed_gauge {
    double sum;
    uint64_t count;
};

struct overhead_run {
    uint64_t births, frees, frames, definitions, native_calls;
    uint32_t sample_rate;
    double forced_share; /* of the allocator's fast paths */
    bool parallel;
    double cpu_seconds; /* the target's */
    struct speed_gauge gauge;
};

/* Takes less than 0.2 ms. */
void speed_gauge_add_reading(struct speed_gauge *gauge);

/* 0.02 is 2% of the CPU time that the target would have used alone. Negative if unknown. */
double overhead_estimate(const struct overhead_run *run);
