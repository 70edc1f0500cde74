/* How the anonymous memory of a process went over time, and whether that leaves room for a leak.
 *
 * It is a poor witness. Garbage raises it until a GC, a leak then fills the holes for a while, and
 * the kernel or malloc may take pages away at any time. So its shape is never taken for a bound:
 * only standing still across whole cycles of the GC is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RSS_STRETCHES 32

struct rss_stretch {
    double start;
    uint64_t low, high;
    uint64_t gcs; /* by its start */
};

/* A zeroed one is empty. Stretches get longer as time goes by. */
struct rss_log {
    size_t count;
    struct rss_stretch stretches[RSS_STRETCHES];
    double spacing, latest;
    uint64_t latest_gcs;
};

/* `bytes` are 0 once the process has gone. */
void rss_log_add(struct rss_log *log, double time, uint64_t bytes, uint64_t gcs);

/* By how much it grew beyond what Ruby's objects explain, if that is much and it has not levelled
 * off; otherwise 0. The objects grew by `heap_gain` in all, `late_heap_gain` after the warm-up. */
uint64_t rss_unexplained(const struct rss_log *log, uint64_t heap_gain, uint64_t late_heap_gain);
