/* Tells the reader which request each object belongs to, so that it can count what they retain. */
#include "agent.h"

static __attribute__((noinline)) bool put_context(struct lane *lane, struct ring_header *ring,
                                                  uint32_t request)
{
    struct open_request *open = request ? &context_state.requests[request - 1] : NULL;
    ready_cache(lane);
    if (open && open->lane != lane) {
        const struct request_record *record = &RECORDS->requests[request - 1];
        struct ring_definition definition = {.id = (uint16_t)request, .flags = RING_IS_CONTEXT};
        struct text texts[RING_TEXTS] = {[RING_LABEL] = {record->line, record->line_length}};
        if (!put_definition(lane, ring, &definition, texts))
            return false;
    }
    if (!put_record(lane, ring, RING_CONTEXT, request))
        return false;
    lane->context = (uint16_t)request;
    if (open)
        open->lane = lane;
    return true;
}

/* A new request may have the number of the lane's last one, but has no lane yet. */
INLINE bool enter_request(struct lane *lane, struct ring_header *ring, uint32_t request)
{
    bool is_entered =
        lane->context == request && (!request || context_state.requests[request - 1].lane == lane);
    return LIKELY(is_entered) || put_context(lane, ring, request);
}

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
    lane->free_limit = NULL;
    return true;
}

void record_context(struct lane *lane, uint32_t request, uint64_t object)
{
    struct ring_header *ring =
        __atomic_load_n(&state.ring, __ATOMIC_RELAXED); /* a detach clears it */
    if (!ring)
        return;
    if (!enter_request(lane, ring, request) ||
        (!trace_config.records_objects && !put_allocation_without_line(lane, ring, object)))
        count_drop(lane, ring);
}
