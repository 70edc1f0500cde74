/* The upkeep of the ring's lanes, beyond writer.h. */
#include "agent.h"

uint64_t lane_number(const struct lane *lane)
{
    return (uint64_t)(lane - state.lanes);
}

uint64_t vm_allocated(void)
{
    uint64_t total = 0;
    for (size_t i = 0; i < RUBY_COUNTER_LIMIT && config.at.counters[i]; i++)
        total += WORD(config.at.counters[i]);
    return total;
}

uint64_t vm_moves(void)
{
    return config.at.total_moved ? WORD(config.at.total_moved) : 0;
}

bool cannot_record(struct lane *lane, struct ring_header *ring)
{
    if (!ring)
        return true;
    if (lane->limit || !lane->shared || __atomic_load_n(&ring->spare_blocks, __ATOMIC_RELAXED) > 0)
        return false;
    lane->shared->dropped++;
    return true;
}

void ready_cache(struct lane *lane)
{
    if (!lane->cache) {
        uint64_t number = lane_number(lane);
        uint64_t first = number ? RING_ID_LIMIT + (number - 1) * STATE_SPARE_CACHE : 0;
        open_cache(lane, state.caches + first, state.iseq_fingerprints + first,
                   number ? STATE_SPARE_CACHE : RING_ID_LIMIT);
    }
    if (lane->has_lost)
        invalidate_caches();
    lane->has_lost = false;
}

bool sync_with_frees(struct lane *lane, struct ring_header *ring, uint64_t object)
{
    if (*last_free_near(object) <= lane->synced)
        return true;
    uint64_t position = __atomic_load_n(&ring->lanes[RING_FREE_LANE].position, __ATOMIC_RELAXED);
    if (!put_record(lane, ring, RING_SYNC, position))
        return false;
    lane->synced = position;
    return true;
}

bool note_gc(struct lane *lane, struct ring_header *ring)
{
    uint32_t count = gc_count();
    if (count == lane->gc_count || !put_record(lane, ring, RING_GC, count))
        return false;
    lane->gc_count = count;
    return true;
}
