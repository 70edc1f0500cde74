/* The anonymous RSS of a process over time, and whether it may hide a leak.
 *
 * RSS is weak evidence. Garbage raises it until a GC, a leak then fills the holes for a while, and
 * the kernel or malloc may take pages away at any time. So it counts as bounded only if it stays
 * level across whole GC cycles. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RSS_STRETCHES 32

struct rss_stretch {
    double start;
    uint64_t low, high;
    uint64_t gcs; /* GCs before the stretch began */
};

/* A zeroed one is empty. Neighbouring stretches are joined as the log fills. */
struct rss_log {
    size_t count;
    struct rss_stretch stretches[RSS_STRETCHES];
    double spacing, latest;
    uint64_t latest_gcs;
};

/* `bytes` are 0 once the process has gone. */
void rss_log_add(struct rss_log *log, double time, uint64_t bytes, uint64_t gcs);

/* The bytes by which RSS grew beyond what Ruby's objects explain; 0 if that is little, or if RSS
 * has levelled off. The objects grew by `heap_gain` in all, `late_heap_gain` after the warm-up. */
uint64_t rss_unexplained(const struct rss_log *log, uint64_t heap_gain, uint64_t late_heap_gain);
