/* Finds what a rise of memory was made of: the bytes that each line of the application had at a
 * profile's peak, in each request or job, less those that it had before. */
#pragma once

#include "memattach/model/incident.h"

struct baseline_row {
    uint64_t key; /* a hash of the line and the context */
    uint64_t bytes;
};

/* The largest users of memory at one time. A zeroed one stands for the attach. */
struct baseline {
    double time;
    struct VEC(struct baseline_row) rows; /* in order of key */
};

void baseline_deinit(struct baseline *baseline);
/* Replaces the rows by what is in use at the end of the profile. */
MUST_CHECK struct error *baseline_take(struct baseline *baseline, const struct profile *profile);
MUST_CHECK struct error *baseline_copy(struct baseline *copy, const struct baseline *original);

/* Replaces all that incident_clear_causes() empties. */
MUST_CHECK struct error *causes_find(struct incident *incident, const struct profile *profile,
                                     const struct baseline *baseline);
/* Adds what each request and job allocated, and had at most, in one more interval. */
MUST_CHECK struct error *causes_add_recent(struct incident *incident,
                                           const struct profile *profile);
/* Puts the lines of the verdict's growing findings in place of the causes, if it has any. */
MUST_CHECK struct error *causes_take_from_verdict(struct incident *incident);

/* How far a process had come when its memory began to rise. */
struct maturity {
    double age_seconds;
    uint64_t allocated_before, allocated_since; /* objects */
};

/* Whether a jump is only a new process loading its code, or growing to its working size. */
bool causes_are_warm_up(const struct incident *incident, struct maturity maturity);
