/* The slow path of a free, which may turn out to be a move by compaction. */
#include "agent.h"

static struct lane *lane_for_frees(void)
{
    return runs_one_ractor() ? MAIN_LANE : FREE_LANE;
}

static void order_allocations_after(const struct lane *lane, uint64_t object)
{
    if (lane == FREE_LANE)
        *last_free_near(object) = position_of(lane);
}

static bool put_move(struct lane *lane, struct ring_header *ring, uint64_t from, uint64_t to)
{
    /* No allocation announces a class or iseq that arrives by compaction. */
    invalidate_address(to);
    uint64_t *words = reserve(lane, ring, 2);
    if (!words)
        return false;
    if (config.sample_rate > 1)
        __atomic_fetch_add(ring_followed(ring, to), 1, __ATOMIC_RELAXED);
    uint64_t size = config.layout.slots_vary ? slot_size(to) : SMALLEST_SLOT;
    words[0] = RING_MOVE | from << RING_PAYLOAD_SHIFT;
    words[1] = to | size << RING_ADDRESS_BITS;
    publish(lane, words + 2);
    order_allocations_after(lane, to);
    return true;
}

/* Where compaction has moved the object, or 0. The type alone could be a new page's leftovers. */
static uint64_t destination_of(uint64_t object)
{
    uint64_t flags = WORD(object);
    bool marked =
        config.layout.moved_to == OBJECT_CLASS
            ? flags == TYPE_MOVED
            : config.layout.moved_to && WORD(object + OBJECT_CLASS) == config.layout.undefined;
    return (flags & TYPE_MASK) == TYPE_MOVED && marked ? WORD(object + config.layout.moved_to) : 0;
}

/* False if the free cannot be recorded. */
static bool prepare(struct lane *lane, struct ring_header *ring)
{
    if (cannot_record(lane, ring))
        return false;
    if (lane == MAIN_LANE)
        ready_cache(lane);
    /* Every lane's next allocation then waits for this record, and so gets the right age. */
    if (note_gc(lane, ring) && lane == FREE_LANE)
        for (size_t i = 0; i < STATE_REGIONS; i++)
            state.regions[i].position = position_of(lane);
    return true;
}

/* Through 3.2, Ruby frees live objects that wrap C data when it exits. They were not garbage. */
static bool is_freed_by_exit(uint64_t object)
{
    return config.layout.frees_data_at_exit && (WORD(object) & TYPE_MASK) == TYPE_ZOMBIE &&
           (AT(uint8_t, config.at.counters[0] - GC_FLAGS_BEFORE_COUNTER) & GC_FLAGS_AT_EXIT) ==
               GC_FLAGS_AT_EXIT;
}

static void finish(struct lane *lane, uint64_t object)
{
    order_allocations_after(lane, object);
    lane->free_limit = lane->limit;
}

void record_free(uint64_t object)
{
    struct ring_header *ring = state.ring;
    struct lane *lane = lane_for_frees();
    if ((ring && is_freed_by_exit(object)) || !prepare(lane, ring))
        return;
    uint64_t destination = destination_of(object);
    if (!(destination ? put_move(lane, ring, object, destination)
                      : put_word(lane, ring, object | RING_FREED)))
        count_drop(lane, ring);
    finish(lane, object);
}

void record_undone_move(uint64_t object)
{
    struct ring_header *ring = state.ring;
    struct lane *lane = lane_for_frees();
    if (!prepare(lane, ring))
        return;
    if (!put_record(lane, ring, RING_UNDONE_MOVE, object))
        count_drop(lane, ring);
    finish(lane, object);
}
