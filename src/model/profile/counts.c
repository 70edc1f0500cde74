#include "memattach/model/counts.h"
#include "memattach/base/scope.h"

#include <string.h>

#define MEMBERS (sizeof(struct profile_counts) / sizeof(uint64_t))

uint64_t counts_in_use(const struct profile_counts *counts)
{
    return counts->live + counts->earlier_live;
}

uint64_t counts_in_use_bytes(const struct profile_counts *counts)
{
    return counts->live_bytes + counts->live_buffer_bytes + counts->earlier_bytes;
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
    return !counts->allocated && !counts_in_use(counts) && !counts_in_use_bytes(counts);
}

bool counts_are_within_limit(const struct profile_counts *counts)
{
    const uint64_t *members = (const uint64_t *)counts;
    for (size_t i = 0; i < MEMBERS; i++)
        if (members[i] > COUNTS_LIMIT)
            return false;
    return true;
}

void counts_take(struct profile_counts *counts, const struct profile_counts *part)
{
    uint64_t *members = (uint64_t *)counts;
    const uint64_t *parts = (const uint64_t *)part;
    for (size_t i = 0; i < MEMBERS; i++)
        members[i] -= MIN(members[i], parts[i]);
}
