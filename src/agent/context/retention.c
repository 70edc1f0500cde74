/* Puts the objects of requests into the ring, where the objects agent puts their frees. In place of
 * a file, their site has the request's method and path. */
#include "agent.h"

#define SITES_OF_A_REQUEST (RING_ID_LIMIT / TRACE_REQUESTS)
#define SLOT_SIZES 5

/* Only Strings and Arrays have a site to themselves, because their buffers can be measured. */
static uint32_t site_for(uint64_t type, uint64_t size)
{
    uint32_t kind = type == TYPE_STRING ? 1 : type == TYPE_ARRAY ? 2 : 0;
    return kind * SLOT_SIZES + (uint32_t)__builtin_ctzl(size / 8 | 1 << (SLOT_SIZES - 1));
}

static __attribute__((noinline)) bool define_site(struct lane *lane, uint32_t request,
                                                  uint32_t site, uint64_t type, uint64_t size)
{
    const struct request_record *record = &RECORDS->requests[request];
    struct ring_definition definition = {.id = (uint16_t)(request * SITES_OF_A_REQUEST + site),
                                         .type = site < SLOT_SIZES ? 0 : (uint16_t)type,
                                         .slot_size = (uint16_t)size};
    struct text texts[RING_TEXTS] = {[RING_FILE] = {record->line, record->line_length}};
    return put_definition(lane, state.ring, &definition, texts);
}

INLINE bool put_allocation(struct lane *lane, uint32_t number, uint64_t object)
{
    struct open_request *request = &context_state.requests[number];
    uint64_t type = WORD(object) & TYPE_MASK;
    uint64_t size = config.layout.slots_vary ? slot_size(object) : SMALLEST_SLOT;
    uint32_t site = site_for(type, size);
    if (UNLIKELY(request->lane != lane))
        request->defined = 0;
    request->lane = lane;
    if (UNLIKELY(!(request->defined >> site & 1)) && !define_site(lane, number, site, type, size))
        return false;
    request->defined |= 1U << site;

    if (UNLIKELY(*last_free_near(object) > lane->synced) &&
        !follow_frees(&(struct visit){.lane = lane, .ring = state.ring}, object))
        return false;
    if (UNLIKELY(gc_count() != lane->gc_count))
        note_gc(lane, state.ring);
    uint64_t *word = lane->cursor < lane->limit ? lane->cursor : reserve(lane, state.ring, 1);
    if (!word)
        return false;
    *word = object | (uint64_t)(number * SITES_OF_A_REQUEST + site) << RING_ADDRESS_BITS;
    publish(lane, word + 1);
    lane->free_limit = NULL;
    return true;
}

void follow_object(struct lane *lane, uint32_t request, uint64_t object)
{
    if (!put_allocation(lane, request, object))
        count_drop(lane, state.ring);
}
