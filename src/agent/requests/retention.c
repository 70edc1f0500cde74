/* Tells the reader which request each object belongs to, so that it can count what they retain,
 * and their peaks. */
#include "agent.h"

#define OBJECTS_PER_SAMPLE 32

static __attribute__((noinline)) struct cache_entry *
define_site(struct lane *lane, struct ring_header *ring, uint64_t tag)
{
    struct event event = object_event(lane, ring, 0, false);
    struct cache_entry *site = find_site(&event, tag);
    restore_vectors(lane);
    return site;
}

/* Its site has no line and no class, which saves the walk of the frames. Only Strings and Arrays
 * keep their type, because their buffers can be measured. */
INLINE bool put_allocation_without_line(struct lane *lane, struct ring_header *ring,
                                        uint64_t object)
{
    uint64_t type = WORD(object) & TYPE_MASK;
    struct key key = {.pc = PC_IS_INNERMOST,
                      .tag =
                          type == TYPE_STRING || type == TYPE_ARRAY ? type << TAG_TYPE_SHIFT : 0};
    if (config.layout.slots_vary)
        key.tag |= slot_size(object) << TAG_SLOT_SHIFT;
    const struct cache_entry *site = find_unmarked(lane, lane->cache, key);
    if (UNLIKELY(!site) && !(site = define_site(lane, ring, key.tag)))
        return false;

    if (UNLIKELY(*last_free_near(object) > lane->synced) && !sync_with_frees(lane, ring, object))
        return false;
    if (UNLIKELY(gc_count() != lane->gc_count))
        note_gc(lane, ring);
    uint64_t *word = lane->cursor < lane->limit ? lane->cursor : reserve(lane, ring, 1);
    if (!word)
        return false;
    *word = object | id_of(lane, site) << RING_ADDRESS_BITS;
    publish(lane, word + 1);
    /* The reader follows a sample of a run's objects for its peak, and a stack marks those. */
    if (UNLIKELY(lane->allocations_to_stack-- <= 0)) {
        lane->allocations_to_stack = (int32_t)random_gap(lane, config.seed, OBJECTS_PER_SAMPLE) - 1;
        if (put_record(lane, ring, RING_STACK, OBJECTS_PER_SAMPLE))
            put_record(lane, ring, RING_STACK_END, object);
    }
    lane->free_limit = NULL;
    return true;
}

void record_without_line(struct lane *lane, struct ring_header *ring, uint32_t id, uint64_t object)
{
    if ((UNLIKELY(lane->context != id) && !put_context(lane, ring, id)) ||
        !put_allocation_without_line(lane, ring, object))
        count_drop(lane, ring);
}
