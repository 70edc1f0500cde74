#include "memattach/model/counts.h"
#include "memattach/base/scope.h"

#define MEMBERS (sizeof(struct profile_counts) / sizeof(uint64_t))

uint64_t counts_allocated_bytes(const struct profile_counts *counts)
{
    return counts->allocated_bytes + counts->allocated_owned_bytes;
}

uint64_t counts_live_bytes(const struct profile_counts *counts)
{
    return counts->live_bytes + counts->live_owned_bytes;
}

uint64_t counts_peak_bytes(const struct profile_counts *counts)
{
    return counts->peak_bytes + counts->peak_owned_bytes;
}

uint64_t counts_in_use(const struct profile_counts *counts)
{
    return counts->live + counts->earlier_live;
}

uint64_t counts_in_use_bytes(const struct profile_counts *counts)
{
    return counts_live_bytes(counts) + counts->earlier_bytes;
}

uint64_t counts_survivors(const struct profile_counts *counts)
{
    uint64_t survivors = counts->earlier_live;
    for (size_t age = SURVIVOR_AGE; age < PROFILE_AGES; age++)
        survivors += counts->live_by_age[age];
    return survivors;
}

bool counts_are_empty(const struct profile_counts *counts)
{
    return !counts->allocated && !counts_in_use(counts) && !counts_in_use_bytes(counts) &&
           !counts->allocated_owned_bytes && !counts->peak_owned_bytes;
}

bool counts_are_within_limit(const struct profile_counts *counts)
{
    const uint64_t *members = (const uint64_t *)counts;
    for (size_t i = 0; i < MEMBERS; i++)
        if (members[i] > COUNTS_LIMIT)
            return false;
    return true;
}

bool counts_include(const struct profile_counts *counts, const struct profile_counts *part)
{
    const uint64_t *members = (const uint64_t *)counts, *parts = (const uint64_t *)part;
    for (size_t i = 0; i < MEMBERS; i++)
        if (parts[i] > members[i])
            return false;
    return true;
}

void counts_take(struct profile_counts *counts, const struct profile_counts *part)
{
    uint64_t *members = (uint64_t *)counts;
    const uint64_t *parts = (const uint64_t *)part;
    for (size_t i = 0; i < MEMBERS; i++)
        members[i] = EXCESS(members[i], parts[i]);
}

uint64_t counts_weight(const struct profile_counts *counts, enum rows_order order)
{
    switch (order) {
    case ROWS_MOST_LIVE:
        return counts_in_use(counts);
    case ROWS_MOST_BYTES:
        return counts_in_use_bytes(counts);
    case ROWS_MOST_SURVIVORS:
        return counts_survivors(counts);
    case ROWS_MOST_ALLOCATED_BYTES:
        return counts_allocated_bytes(counts);
    case ROWS_MOST_AT_PEAK:
        return counts_peak_bytes(counts);
    default:
        return counts->allocated;
    }
}

int counts_compare(const struct profile_counts *a, const struct profile_counts *b,
                   enum rows_order order)
{
    int result = COMPARE(counts_weight(b, order), counts_weight(a, order));
    return result ? result : COMPARE(counts_allocated_bytes(b), counts_allocated_bytes(a));
}
