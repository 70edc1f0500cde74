/* The figures that reports derive from `struct profile_counts`. */
#pragma once

#include "memattach/model/profile.h"

/* No count, nor a sum of counts, may pass this, so that adding a few of them cannot overflow. */
#define COUNTS_LIMIT (UINT64_C(1) << 60)
#define SURVIVOR_AGE 2

/* Slots and owned bytes together, as every report shows them. */
uint64_t counts_allocated_bytes(const struct profile_counts *counts);
uint64_t counts_live_bytes(const struct profile_counts *counts);
uint64_t counts_peak_bytes(const struct profile_counts *counts);

/* These three functions include the objects of earlier intervals. */
uint64_t counts_in_use(const struct profile_counts *counts);
uint64_t counts_in_use_bytes(const struct profile_counts *counts);
/* Live after at least two GCs. One is too few: Ruby sweeps lazily, so garbage that the latest GC
 * found may still count as live. */
uint64_t counts_survivors(const struct profile_counts *counts);

bool counts_are_empty(const struct profile_counts *counts);
bool counts_are_within_limit(const struct profile_counts *counts);
bool counts_include(const struct profile_counts *counts, const struct profile_counts *part);
/* Subtracts, and stops at 0. */
void counts_take(struct profile_counts *counts, const struct profile_counts *part);

/* What sites and rows can be sorted by. */
enum rows_order {
    ROWS_MOST_ALLOCATED,
    ROWS_MOST_LIVE,
    ROWS_MOST_BYTES, /* live */
    ROWS_MOST_ALLOCATED_BYTES,
    ROWS_MOST_SURVIVORS,
    ROWS_MOST_AT_PEAK,
};

static inline bool order_is_of_bytes(enum rows_order order)
{
    return order == ROWS_MOST_BYTES || order == ROWS_MOST_ALLOCATED_BYTES ||
           order == ROWS_MOST_AT_PEAK;
}

/* Whether the figure that an order sorts by rests on samples of small blocks. */
static inline bool counts_are_sampled(const struct profile_counts *counts, enum rows_order order)
{
    return counts->byte_samples && order_is_of_bytes(order);
}

/* The figure that an order sorts by. */
uint64_t counts_weight(const struct profile_counts *counts, enum rows_order order);
/* For qsort: the heaviest first. */
int counts_compare(const struct profile_counts *a, const struct profile_counts *b,
                   enum rows_order order);
