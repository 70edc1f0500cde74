/* How often an agent has seen each of the last few thousand sites, so that recompiled code does not
 * get its first stacks again and again. Threads may race here, which only moves a sample. */
#pragma once

#include <stdint.h>

#define SEEN_SET_BITS 9
/* The table is set-associative, or two busy sites with one slot would always look new. */
#define SEEN_WAYS 16
#define MOST_TIMES_SEEN 7U /* this is a mask too */

struct seen_sites {
    /* The newest first: a fingerprint, with the count in the low bits. */
    _Alignas(64) uint32_t sets[1 << SEEN_SET_BITS][SEEN_WAYS];
};

/* Counts a site, and returns how often it was seen before, up to MOST_TIMES_SEEN. The hash's high
 * bits must be good. */
static inline uint32_t count_seen(struct seen_sites *seen, uint64_t hash)
{
    uint32_t *set = seen->sets[hash >> (64 - SEEN_SET_BITS)];
    uint32_t fingerprint = (uint32_t)(hash >> (32 - SEEN_SET_BITS)) & ~MOST_TIMES_SEEN;
    for (int way = 0; way < SEEN_WAYS; way++) {
        uint32_t before = __atomic_load_n(&set[way], __ATOMIC_RELAXED) ^ fingerprint;
        if (before < MOST_TIMES_SEEN)
            __atomic_store_n(&set[way], fingerprint | (before + 1), __ATOMIC_RELAXED);
        if (before <= MOST_TIMES_SEEN)
            return before;
    }
    uint32_t newer = fingerprint | 1;
    for (int way = 0; way < SEEN_WAYS && newer; way++) {
        uint32_t older = __atomic_load_n(&set[way], __ATOMIC_RELAXED);
        __atomic_store_n(&set[way], newer, __ATOMIC_RELAXED);
        newer = older;
    }
    return 0;
}
