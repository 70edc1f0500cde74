/* The functions that the stubs call for every object. Each does the common case itself, in a few
 * registers that the compiler saves, and leaves all else to a slow part that starts afresh. */
#include "agent.h"

#define HOOK __attribute__((no_caller_saved_registers, hot))

HOOK void birth_2_5(uint64_t object);
HOOK void birth_3_0(uint64_t object);
HOOK void birth_3_2(uint64_t object);
HOOK void sampled_birth(uint64_t object);
HOOK void parallel_birth(uint64_t object);
HOOK void free_object(uint64_t object);
HOOK void sampled_free(uint64_t object);
HOOK void undone_move(uint64_t object);

/* Hidden from the compiler, which would otherwise save every register on every event. */
INLINE void go_slow(void (*slow_part)(uint64_t), uint64_t object)
{
    __asm__ volatile("call call_keeping_registers"
                     :
                     : "a"(slow_part), "D"(object)
                     : "memory", "cc");
}

/* A forked child, or a process whose profiler has died, pays no more than this. */
INLINE bool has_nowhere_to_write(struct lane *lane)
{
    struct ring_header *ring = gate.ring;
    if (ring && (!lane->shared || __atomic_load_n(&ring->spare_blocks, __ATOMIC_RELAXED) > 0))
        return false;
    if (ring) {
        lane->shared->dropped++;
        lane->has_lost = true;
    }
    return true;
}

/* False if the birth needs more than a word in the ring for a site that the cache knows. */
INLINE bool try_birth(struct lane *lane, struct cache_entry *cache, uint64_t cache_size,
                      uint64_t object, bool thread_local, bool slots_vary)
{
    if (UNLIKELY(lane->position >= lane->limit))
        return has_nowhere_to_write(lane);
    uint64_t context = current_context(thread_local);
    if (UNLIKELY(*last_free_near(object) > lane->synced || !context))
        return false;
    uint64_t frame = WORD(context + CONTEXT_FRAME);
    if (UNLIKELY(!frame))
        return false;

    struct key key = {.pc = WORD(frame + FRAME_PC) | PC_IS_INNERMOST};
    if (key.pc == PC_IS_INNERMOST) {
        uint64_t end = frames_end(context);
        do {
            frame += config.at.frame_size;
            if (UNLIKELY(frame >= end))
                return false;
            key.pc = WORD(frame + FRAME_PC);
        } while (!key.pc);
    }
    key.iseq = WORD(frame + FRAME_ISEQ);
    key.tag = tag_of(object, slots_vary);

    uint64_t id = place_of(key, cache_size);
    if (UNLIKELY(!has_key(&cache[id], key))) {
        id ^= 1;
        if (UNLIKELY(!has_key(&cache[id], key)))
            return false;
    }
    struct cache_entry *entry = &cache[id];
    if (UNLIKELY(entry->stamp != stamp_of(lane, key) || entry->countdown < 1 << COUNTDOWN_SHIFT))
        return false;
    entry->countdown -= 1 << COUNTDOWN_SHIFT;
    uint64_t position = lane->position;
    *next_word(lane, position) = object | id << RING_ADDRESS_BITS;
    publish(lane, position + 8);
    return true;
}

INLINE void exclusive_birth(uint64_t object, bool thread_local, bool slots_vary)
{
    if (UNLIKELY(!try_birth(MAIN_LANE, gate.main_cache, RING_ID_LIMIT, object, thread_local,
                            slots_vary)))
        go_slow(record_exclusive_birth, object);
}

void birth_2_5(uint64_t object)
{
    exclusive_birth(object, false, false);
}

void birth_3_0(uint64_t object)
{
    exclusive_birth(object, true, false);
}

void birth_3_2(uint64_t object)
{
    exclusive_birth(object, true, true);
}

void sampled_birth(uint64_t object)
{
    go_slow(record_sampled_birth, object);
}

void parallel_birth(uint64_t object)
{
    uint64_t number = *lane_hint() % RING_BIRTH_LANES;
    struct lane *lane = &gate.lanes[number];
    bool done = false;
    if (!__atomic_exchange_n(&lane->locked, true, __ATOMIC_ACQUIRE)) {
        if (config.sample_rate == 1)
            done = try_birth(lane, number ? gate.spare_caches[number - 1] : gate.main_cache,
                             number ? GATE_SPARE_CACHE : RING_ID_LIMIT, object, true,
                             config.layout.slots_vary);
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

INLINE void follow_free(uint64_t object)
{
    struct lane *lane = FREE_LANE;
    uint64_t position = lane->position;
    if (UNLIKELY(position >= lane->limit) && has_nowhere_to_write(lane))
        return;
    if (UNLIKELY(position >= lane->limit || is_moved(object) || gc_count() != lane->gc_count)) {
        go_slow(record_free, object);
        return;
    }
    *next_word(lane, position) = object;
    publish(lane, position + 8);
    *last_free_near(object) = position + 8;
}

void free_object(uint64_t object)
{
    follow_free(object);
}

void sampled_free(uint64_t object)
{
    struct ring_header *ring = gate.ring;
    if (ring && UNLIKELY(*ring_followed(ring, object) || is_moved(object)))
        go_slow(record_free, object);
}

void undone_move(uint64_t object)
{
    go_slow(is_moved(object) ? record_undone_move : record_free, object);
}
