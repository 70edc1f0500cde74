/* What this agent adds to writer.h. */
#include "agent.h"

#define OWNED_LANES 8
#define SHARED_LANES (RING_BIRTH_LANES - OWNED_LANES)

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

static bool try_lane(struct lane *lane)
{
    return lane->owner == this_thread() ||
           (!lane->owner && !__atomic_exchange_n(&lane->locked, true, __ATOMIC_ACQUIRE));
}

/* An atomic instruction is a large part of a birth, so the first few threads each keep a lane. */
static struct lane *own_lane(void)
{
    for (struct lane *lane = FREE_LANE - OWNED_LANES; lane < FREE_LANE; lane++) {
        if (try_lane(lane)) {
            lane->owner = this_thread();
            return lane;
        }
    }
    return NULL;
}

struct lane *lock_some_lane(void)
{
    uint8_t *hint = &gate.hints[this_thread() * HASH_FACTOR >> 56];
    struct lane *lane = own_lane();
    for (unsigned tried = 0; !lane && tried < SHARED_LANES; tried++)
        if (try_lane(&gate.lanes[(*hint + tried) % SHARED_LANES]))
            lane = &gate.lanes[(*hint + tried) % SHARED_LANES];
    if (lane && *hint != lane_number(lane))
        *hint = (uint8_t)lane_number(lane);
    return lane;
}

void unlock_lane(struct lane *lane)
{
    if (!lane->owner)
        __atomic_store_n(&lane->locked, false, __ATOMIC_RELEASE);
}
