/* The past of a watched process, in bounded memory: the older a time, the fewer its readings. */
#pragma once

#include "memattach/model/incident.h"

/* The moments are in order of time, by any one clock. */
MUST_CHECK struct error *past_add(struct incident_moments *past, struct incident_moment moment);

/* Where a rise of RSS to `peak` began: the last moment near the lowest RSS since `since`, with that
 * RSS as its `least_rss_bytes`. The past must not be empty. */
struct incident_moment past_start_of_rise(const struct incident_moments *past, double since,
                                          uint64_t peak);

/* If the rise from `start` to the latest moment was slow at first and then steep, the moment
 * between the two. Otherwise `start`. */
struct incident_moment past_knee(const struct incident_moments *past, struct incident_moment start);

/* What a poll finds. */
struct poll_reading {
    uint64_t rss_bytes, faulted_bytes;
    uint64_t in_use, peak; /* by the samples; the peak is that of this interval */
};

/* The RSS of a spike that has passed unseen since the last two polls, or 0. `allocated_rss` is 0,
 * or an RSS that older allocations would account for. */
uint64_t past_unseen_peak(const struct poll_reading last[2], struct poll_reading now,
                          uint64_t allocated_rss);

/* The rise that is an incident by default, in a process of this size. */
uint64_t past_usual_jump(uint64_t rss_bytes);

/* For how long RSS has grown steadily, by enough to matter, and not before `since`: at least
 * `least_seconds`, or else 0. */
double past_steady_growth(const struct incident_moments *past, double since, double least_seconds);
