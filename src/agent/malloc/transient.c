/* Samples what objects take from the transient heap in place of malloc. That heap is in use only
 * while one Ractor runs, and under the GVL, so its records can go among the objects' own. */
#include "../sites/values.h"
#include "agent.h"

HOOK void transient_allocation(uint64_t object, uint64_t size);

/* Otherwise Ruby goes on to malloc, where the block is counted. */
static bool will_succeed(uint64_t object)
{
    return runs_one_ractor() && !is_old(object) &&
           WORD(malloc_config.transient_heap + TRANSIENT_FREE_BLOCKS);
}

/* With --sample, the objects are the sample already. */
static void record_with_owner(uint64_t object, uint64_t bytes)
{
    struct ring_header *ring = state.ring;
    struct lane *lane = MAIN_LANE;
    if (config.sample_rate == 1)
        bytes = take_sample(&state.transient_countdown, bytes).bytes;
    else
        bytes *= config.sample_rate;
    if (!bytes || !ring || !will_succeed(object) || cannot_record(lane, ring))
        return;
    ready_cache(lane);
    note_gc(lane, ring);
    uint64_t *words = reserve(lane, ring, 2);
    if (words) {
        words[0] = RING_TRANSIENT | object << RING_PAYLOAD_SHIFT;
        words[1] = bytes;
        publish(lane, words + 2);
    } else {
        count_drop(lane, ring);
    }
    lane->free_limit = NULL;
}

/* A watch follows so few objects that one could stand for more than this heap holds. So its samples
 * are by bytes, with lines of their own. A caller that the compiler has seen together with the
 * hooked function may keep values in vector registers. */
static void record_like_block(uint64_t object, uint64_t size)
{
    struct sample sample = take_sample(&state.transient_countdown, size);
    struct queue *queue = open_queue();
    if (!queue || !sample.bytes || !will_succeed(object))
        return;
    save_vector_registers(config.vector_mode, state.vectors[0]);
    record_transient_sample(object, sample, queue);
    restore_vector_registers(config.vector_mode, state.vectors[0]);
}

/* The size is above the address. */
static void record_transient(uint64_t request)
{
    uint64_t object = request & RING_ADDRESS_MASK, size = request >> RING_ADDRESS_BITS;
    if (malloc_config.is_coarse)
        record_like_block(object, size);
    else
        record_with_owner(object, size);
}

/* With --sample, the countdown never starts, so every size is due. */
INLINE bool is_wanted(uint64_t object, uint64_t size)
{
    if (UNLIKELY(size > TRANSIENT_LARGEST) ||
        LIKELY(!is_sample_due(&state.transient_countdown, size)))
        return false;
    if (config.sample_rate == 1 || malloc_config.is_coarse)
        return state.ring;
    return state.followed && state.followed[ring_followed_index(object)];
}

void transient_allocation(uint64_t object, uint64_t size)
{
    if (UNLIKELY(is_wanted(object, size)))
        call_from_hook(record_transient, object | size << RING_ADDRESS_BITS);
}
