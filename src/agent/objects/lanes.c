/* What this agent adds to writer.h. */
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

bool is_shut_out(struct lane *lane, struct ring_header *ring)
{
    if (!ring)
        return true;
    if (lane->limit || !lane->shared || __atomic_load_n(&ring->spare_blocks, __ATOMIC_RELAXED) > 0)
        return false;
    lane->shared->dropped++;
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
