/* How often an agent has seen each of the last few thousand sites, which decides their early
 * stacks. Threads may race here, which only moves a sample. */
#pragma once

#include <stdint.h>

#define SIGHTING_SET_BITS 9
/* Busy sites with one place between them would each look new whenever they came. */
#define SIGHTING_WAYS 16
#define MOST_SIGHTINGS 7U /* this is a mask too */

struct sightings {
    /* The newest first: part of a hash, with the count in the low bits. */
    _Alignas(64) uint32_t sets[1 << SIGHTING_SET_BITS][SIGHTING_WAYS];
};

/* Gives the sightings before this one, up to MOST_SIGHTINGS. The hash's high bits must be good. */
static inline uint32_t count_sighting(struct sightings *sightings, uint64_t hash)
{
    uint32_t *set = sightings->sets[hash >> (64 - SIGHTING_SET_BITS)];
    uint32_t print = (uint32_t)(hash >> (32 - SIGHTING_SET_BITS)) & ~MOST_SIGHTINGS;
    for (int way = 0; way < SIGHTING_WAYS; way++) {
        uint32_t before = __atomic_load_n(&set[way], __ATOMIC_RELAXED) ^ print;
        if (before < MOST_SIGHTINGS)
            __atomic_store_n(&set[way], print | (before + 1), __ATOMIC_RELAXED);
        if (before <= MOST_SIGHTINGS)
            return before;
    }
    uint32_t newer = print | 1;
    for (int way = 0; way < SIGHTING_WAYS && newer; way++) {
        uint32_t older = __atomic_load_n(&set[way], __ATOMIC_RELAXED);
        __atomic_store_n(&set[way], newer, __ATOMIC_RELAXED);
        newer = older;
    }
    return 0;
}
