/* Samples what objects take from the transient heap in place of malloc. That heap is in use only
 * while one Ractor runs, and under the GVL, so its records go among the objects' own. */
#include "../sites/values.h"
#include "agent.h"

HOOK void transient_allocation(uint64_t object, uint64_t size);

/* Otherwise Ruby goes on to malloc, where the block is counted. */
static bool will_succeed(uint64_t object)
{
    return runs_one_ractor() && !is_old(object) &&
           WORD(malloc_config.transient_heap + TRANSIENT_FREE_BLOCKS);
}

/* The size is above the address. With --sample, the objects are the sample already. */
static void record_transient(uint64_t request)
{
    uint64_t object = request & RING_ADDRESS_MASK, bytes = request >> RING_ADDRESS_BITS;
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

INLINE bool is_wanted(uint64_t object, uint64_t size)
{
    if (size > TRANSIENT_LARGEST)
        return false;
    if (UNLIKELY(state.followed))
        return state.followed[ring_followed_index(object)];
    return is_sample_due(&state.transient_countdown, size) && state.ring && config.sample_rate == 1;
}

void transient_allocation(uint64_t object, uint64_t size)
{
    if (UNLIKELY(is_wanted(object, size)))
        call_from_hook(record_transient, object | size << RING_ADDRESS_BITS);
}
