/* Records Ruby's allocations and frees in the ring. The rules at the top of sites.h apply. */
#pragma once

#include "../sites/sites.h"

INLINE uint64_t slot_size_of_page(uint64_t page)
{
    return AT(uint16_t, page);
}

INLINE uint64_t slot_size(uint64_t object)
{
    return slot_size_of_page(WORD(object & ~(uint64_t)HEAP_PAGE_MASK));
}

INLINE uint64_t tag_of(uint64_t object, bool slots_vary)
{
    /* An imemo has a kind where other objects have a class. */
    uint64_t flags = WORD(object), tag = WORD(object + OBJECT_CLASS);
    uint64_t kind = flags & IMEMO_KIND_MASK;
    tag = select_if_equal(flags & TYPE_MASK, TYPE_IMEMO, kind, tag);
    tag |= flags << TAG_TYPE_SHIFT;
    return slots_vary ? tag | slot_size(object) << TAG_SLOT_SHIFT : tag;
}

/* The position of the last free at an address with the same hash. */
INLINE uint64_t *last_free_near(uint64_t object)
{
    return &state.regions[(object >> 16) % STATE_REGIONS].position;
}

/* lanes.c */

/* True if the event has nowhere to go, and is counted as dropped where that applies. A forked
 * child, or a process whose profiler has died, gets no further than this. */
bool cannot_record(struct lane *lane, struct ring_header *ring);
/* Must come before a lane gets a block, at first and after a loss: the templates rely on a valid
 * cache wherever they find space. */
void ready_cache(struct lane *lane);
/* Records the start of a GC if there was one, and tells whether so. */
bool note_gc(struct lane *lane, struct ring_header *ring);
/* Makes the reader take the last free of this address first. False if the ring is full. */
bool sync_with_frees(struct lane *lane, struct ring_header *ring, uint64_t object);

/* allocations.c and frees.c: the slow parts of the hooks */

/* An allocation in the execution context, which may be 0. */
struct event object_event(struct lane *lane, struct ring_header *ring, uint64_t context,
                          bool exclusive);
void record_allocation(struct lane *lane, struct ring_header *ring, uint64_t object, uint64_t tag,
                       bool exclusive);
void record_refill(uint64_t page);
void record_exclusive_allocation(uint64_t object);
void record_sampled_allocation(uint64_t object);
void record_parallel_allocation(uint64_t object, struct lane *lane);
void record_free(uint64_t object);
void record_undone_move(uint64_t object);

/* The life of the calling thread, for ../malloc and ../context. Each does nothing unless its probe
 * is attached. */
void note_thread_start(uint64_t stack_address);
void note_allocating_thread(uint64_t context);
void forget_thread(void);
void end_thread_runs(void);

/* ../context/runs.c. */

/* Puts the lane into the context of the allocation that is being recorded, and sets what
 * the templates check. False if the ring is full. `began_job` is for note_run_site(). */
bool follow_context(struct lane *lane, struct ring_header *ring, bool *began_job);
void note_run_site(const struct lane *lane, struct cache_entry *site, bool began_job);
