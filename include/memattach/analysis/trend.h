/* Whether a few readings of a size show continuing growth. docs/internals/verdict.md gives the
 * rules. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TREND_MOST_READINGS 9
#define TREND_LEAST_READINGS 3
#define TREND_ENOUGH_READINGS 5 /* with fewer, only fast growth counts */
/* The least growth that counts, when it is regular. */
#define TREND_LEAST_BYTES 1024

enum trend {
    TREND_BOUNDED,
    TREND_UNSETTLED, /* it grew, and it is too early to tell whether it will go on */
    TREND_GROWING,
};

struct trend_clock {
    size_t count;
    double seconds[TREND_MOST_READINGS];
    double work[TREND_MOST_READINGS]; /* objects allocated so far; all 0 if that tells nothing */
};

/* The reading from which growth counts. What comes before may be a warm-up. */
static inline size_t trend_start(const struct trend_clock *clock)
{
    return (clock->count - 1) / 3;
}

/* By how much the size ends above its lowest point after the warm-up. */
double trend_gain(const struct trend_clock *clock, const double *sizes);
/* The change after the warm-up. */
double trend_per_minute(const struct trend_clock *clock, const double *sizes);
/* `least` is the gain that counts if every interval adds to it. */
enum trend trend_of(const struct trend_clock *clock, const double *sizes, double least);
/* Whether each third of the run gained a little less than the one before, as a memo does whose keys
 * are of unequal popularity. Where entries are few, chance does the same. */
bool trend_is_slowing(const struct trend_clock *clock, const double *sizes);
