/* The live objects, by address.
 *
 * Ruby's heap is pages of equal slots, and it allocates and sweeps them in order. So each 16 kB of
 * it gets an array with an entry for each slot, and consecutive events touch consecutive entries.
 */
#pragma once

#include "accounts.h"

#define REGION_SHIFT 14
#define REGION_BYTES (UINT64_C(1) << REGION_SHIFT)
#define RECENT_REGIONS 4096

struct region {
    uint64_t number; /* its address over REGION_BYTES */
    uint32_t slot_size;
    uint32_t reciprocal; /* 2^32 / slot_size, which saves a division */
    uint32_t first_slot; /* the offset of the first slot in the region */
    uint32_t capacity, live;
    struct live_entry entries[];
};

struct live_table {
    struct intern_table numbers;
    struct VEC(struct region *) regions; /* by the id of their number; null once empty */
    struct region *recent[RECENT_REGIONS];
};

void live_deinit(struct live_table *table);

struct region *live_look_up(struct live_table *table, uint64_t address);
/* Replaces the region of `address`, which must be missing or empty, by one with a slot there. */
MUST_CHECK struct error *live_make_region(struct live_table *table, uint64_t address,
                                          uint32_t slot_size, struct region **region);
/* Gives back the memory of empty regions. */
void live_trim(struct live_table *table);
/* As live_trim(), and removes them from `regions`, which changes the indexes of the others. */
MUST_CHECK struct error *live_prune(struct live_table *table);

/* Never null right after live_region() has found it, or live_make_region() has made it. */
static inline struct region *live_recent_region(const struct live_table *table, uint64_t address)
{
    struct region *region = table->recent[(address >> REGION_SHIFT) % RECENT_REGIONS];
    return region && region->number == address >> REGION_SHIFT ? region : NULL;
}

static inline struct region *live_region(struct live_table *table, uint64_t address)
{
    struct region *region = live_recent_region(table, address);
    return region ? region : live_look_up(table, address);
}

static inline uint64_t slot_of(const struct region *region, uint64_t address)
{
    return address % REGION_BYTES * region->reciprocal >> 32;
}

static inline struct live_entry *region_entry(struct region *region, uint64_t address)
{
    return &region->entries[slot_of(region, address)];
}

/* A page that Ruby has released and mapped again can have its slots elsewhere. */
static inline bool region_has_slot(const struct region *region, uint64_t address)
{
    return slot_of(region, address) * region->slot_size + region->first_slot ==
           address % REGION_BYTES;
}
