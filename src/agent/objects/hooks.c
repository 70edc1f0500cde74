/* The functions that stubs call for every object once several Ractors run. Each does the common
 * case itself, in a few registers that the compiler saves, and leaves all else to a slow part. */
#include "agent.h"

HOOK void parallel_birth(uint64_t object);
HOOK void parallel_free(uint64_t object);
HOOK void undone_move(uint64_t object);

/* Hidden from the compiler, which would otherwise save every register on every event. */
INLINE void go_slow(void (*slow_part)(uint64_t), uint64_t object)
{
    __asm__ volatile("call call_keeping_registers"
                     :
                     : "a"(slow_part), "D"(object)
                     : "memory", "cc");
}

/* False if the birth needs more than a word in the ring for a site that the cache knows. */
INLINE bool try_birth(struct lane *lane, uint64_t object)
{
    uint64_t context = current_context(true);
    if (UNLIKELY(lane->cursor >= lane->limit || *last_free_near(object) > lane->synced || !context))
        return false;
    uint64_t frame = WORD(context + CONTEXT_FRAME);
    if (UNLIKELY(!frame))
        return false;

    struct key key = {.pc = PC_IS_INNERMOST};
    if (!runs_ruby_code(frame)) {
        uint64_t end = frames_end(context);
        do {
            frame += config.at.frame_size;
            if (UNLIKELY(frame >= end))
                return false;
        } while (!runs_ruby_code(frame));
        key.pc = 0;
    }
    key.pc |= WORD(frame + FRAME_PC);
    key.iseq = WORD(frame + FRAME_ISEQ);
    key.tag = tag_of(object, config.layout.slots_vary);

    const struct cache_entry *site = find_plain(lane, key);
    if (UNLIKELY(!site || lane->births_to_stack <= 0))
        return false;
    lane->births_to_stack--;
    *lane->cursor = object | id_of(lane, site) << RING_ADDRESS_BITS;
    publish(lane, lane->cursor + 1);
    return true;
}

void parallel_birth(uint64_t object)
{
    struct lane *lane = &gate.lanes[*lane_hint() % RING_BIRTH_LANES];
    bool done = false;
    if (!__atomic_exchange_n(&lane->locked, true, __ATOMIC_ACQUIRE)) {
        if (config.sample_rate == 1)
            done = try_birth(lane, object);
        else if ((done = lane->births_to_skip > 0))
            lane->births_to_skip--;
        __atomic_store_n(&lane->locked, false, __ATOMIC_RELEASE);
    }
    if (UNLIKELY(!done))
        go_slow(record_parallel_birth, object);
}

INLINE bool is_moved(uint64_t object)
{
    return (AT(uint8_t, object) & TYPE_MASK) == TYPE_MOVED;
}

void parallel_free(uint64_t object)
{
    struct lane *lane = FREE_LANE;
    uint64_t *word = lane->cursor;
    if (UNLIKELY(word >= lane->limit || is_moved(object) || gc_count() != lane->gc_count)) {
        go_slow(record_free, object);
        return;
    }
    *word = object | RING_FREED;
    publish(lane, word + 1);
    *last_free_near(object) = position_of(lane);
}

void undone_move(uint64_t object)
{
    go_slow(is_moved(object) ? record_undone_move : record_free, object);
}
