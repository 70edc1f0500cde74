/* What this agent adds to writer.h. */
#include "agent.h"

uint64_t lane_number(const struct lane *lane)
{
    return (uint64_t)(lane - gate.lanes);
}

uint64_t vm_allocated(void)
{
    uint64_t total = 0;
    for (size_t i = 0; i < RUBY_COUNTER_LIMIT && config.at.counters[i]; i++)
        total += WORD(config.at.counters[i]);
    return total;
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

struct lane *lock_some_lane(void)
{
    uint8_t *hint = lane_hint();
    for (unsigned tried = 0, first = *hint; tried < RING_BIRTH_LANES; tried++) {
        unsigned number = (first + tried) % RING_BIRTH_LANES;
        if (__atomic_exchange_n(&gate.lanes[number].locked, true, __ATOMIC_ACQUIRE))
            continue;
        if (tried)
            *hint = (uint8_t)number;
        return &gate.lanes[number];
    }
    return NULL;
}
