/* The functions that the stubs call. Each starts by recording the previous allocation, whose object
 * has its class by then. */
#include "agent.h"

#define AREA_PROBES 16

HOOK void on_allocation(void);
HOOK void on_free(uint64_t object);
HOOK void on_deferred_frees(uint64_t first);
HOOK void on_gc(void);
HOOK void on_last_allocation(void);

/* The word with this slot's bit, or null if the heap is too large for it to have one. */
INLINE uint64_t *followed_word(uint64_t object)
{
    uint64_t number = (object >> CLASSIC_AREA_SHIFT) + 1;
    for (uint64_t probe = 0; probe < AREA_PROBES; probe++) {
        uint64_t area = (number + probe) % CLASSIC_AREAS;
        if (!state.area_numbers[area])
            state.area_numbers[area] = number;
        if (state.area_numbers[area] == number)
            return &state.followed[area]
                                  [object % (1 << CLASSIC_AREA_SHIFT) >> CLASSIC_SLOT_SHIFT >> 6];
    }
    return NULL;
}

INLINE uint64_t followed_bit(uint64_t object)
{
    return UINT64_C(1) << (object >> CLASSIC_SLOT_SHIFT) % 64;
}

static bool put_allocation(struct ring_header *ring)
{
    uint64_t id, object = state.new_object.object;
    if (!find_site(ring, state.new_object, &id) ||
        !put_word(MAIN_LANE, ring, object | id << RING_ADDRESS_BITS))
        return false;
    uint64_t *followed = followed_word(object);
    if (followed)
        *followed |= followed_bit(object);
    return true;
}

/* Null if the agent is switched off. */
INLINE struct ring_header *begin_event(void)
{
    struct ring_header *ring = state.ring;
    if (ring && state.new_object.object) {
        if (!put_allocation(ring))
            count_drop(MAIN_LANE, ring);
        /* The profiler may look at any moment, so nothing else is written before this. */
        __atomic_store_n(&state.new_object.object, 0, __ATOMIC_RELAXED);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    }
    return ring;
}

/* The first call only starts the count, or the very first object would stand for too many. */
INLINE bool is_sampled(void)
{
    if (config.sample_rate == 1)
        return true;
    if (state.allocations_to_skip) {
        state.allocations_to_skip--;
        return false;
    }
    bool started = MAIN_LANE->random;
    state.allocations_to_skip = random_gap(MAIN_LANE, config.seed, config.sample_rate) - 1;
    return started;
}

/* The file and line are found as ruby_set_current_source() does. While Ruby parses, there is no
 * node. */
void on_allocation(void)
{
    if (!begin_event())
        return;
    earn_search_steps();
    if (!is_sampled())
        return;
    uint64_t node = WORD(config.at.current_node), flags = node ? WORD(node) : 0;
    if ((flags & CLASSIC_TYPE_MASK) == CLASSIC_NODE) {
        state.new_object.file = WORD(node + CLASSIC_NODE_FILE);
        state.new_object.line = (uint32_t)(flags >> CLASSIC_LINE_SHIFT >>
                                           __builtin_ctzl(config.at.naming.singleton_flag));
    } else {
        state.new_object.file = WORD(config.at.source_file);
        state.new_object.line = AT(uint32_t, config.at.source_line);
    }
    state.new_object.position = position_of(MAIN_LANE);
    __atomic_store_n(&state.new_object.object, WORD(config.at.freelist), __ATOMIC_RELEASE);
}

/* Each sweep pushes every free slot anew, and those of a large heap would fill the ring. */
INLINE void record_free(struct ring_header *ring, uint64_t object)
{
    uint64_t *followed = followed_word(object);
    if (followed && !(*followed & followed_bit(object)))
        return;
    if (followed)
        *followed &= ~followed_bit(object);
    if (!put_word(MAIN_LANE, ring, object | RING_FREED))
        count_drop(MAIN_LANE, ring);
}

void on_free(uint64_t object)
{
    struct ring_header *ring = begin_event();
    if (ring && object)
        record_free(ring, object);
}

/* These objects await their finalizers. Those in a heap that Ruby is giving back will never be
 * pushed. */
void on_deferred_frees(uint64_t first)
{
    struct ring_header *ring = begin_event();
    for (uint64_t object = first; ring && object; object = WORD(object + CLASSIC_NEXT_FREE))
        record_free(ring, object);
}

void on_gc(void)
{
    struct ring_header *ring = begin_event();
    if (ring && !AT(uint8_t, config.at.during_gc))
        put_record(MAIN_LANE, ring, RING_GC, ++state.gcs);
}

void on_last_allocation(void)
{
    begin_event();
}

uint64_t lane_number(const struct lane *lane)
{
    return (uint64_t)(lane - state.lanes);
}

uint64_t vm_allocated(void)
{
    return config.at.counter ? WORD(config.at.counter) : 0;
}

uint64_t vm_moves(void)
{
    return 0;
}
