/* Sites and stacks of the blocks that are allocated under the GVL. A site is a Ruby line together
 * with a C caller of malloc. */
#include "agent.h"

struct call_event {
    struct event event;
    const struct malloc_call *call;
};

static const struct malloc_call *call_of(const struct event *event)
{
    return ((const struct call_event *)event)->call;
}

static void describe_call(const struct event *event, struct key key, uint64_t frame,
                          struct description *description)
{
    key.pc = (key.pc & ~(uint64_t)PC_IS_INNERMOST) | innermost_flag(call_of(event), frame);
    describe_line(event, key, frame, description);
}

/* Even a skipped frame is defined, since hooks.c relies on the head moving when an entry changes.
 */
static bool define_in_queue(const struct event *event, struct key key,
                            struct description *description)
{
    uint64_t count = 1 + definition_words(&description->definition, description->texts);
    uint64_t *space = reserve_record(call_of(event)->queue, 1 + count);
    if (!space)
        return false;
    space[1] = key.tag;
    copy_definition(space + 2, &description->definition, description->texts);
    commit(space, QUEUE_DEFINE, count);
    return true;
}

static bool put_frame_in_queue(const struct event *event, uint64_t id)
{
    return put_short(call_of(event)->queue, QUEUE_FRAME, id);
}

static enum queue_record put_stack(const struct event *event, uint32_t weight)
{
    const struct malloc_call *call = call_of(event);
    if (!put_short(call->queue, QUEUE_STACK, weight))
        return QUEUE_BLOCK;
    enum stack_result result = put_frames(event, call->end, innermost_flag(call, call->innermost));
    return result == STACK_WHOLE ? QUEUE_STACKED_BLOCK
           : result == STACK_CUT ? QUEUE_CUT_BLOCK
                                 : QUEUE_BLOCK;
}

void name_call(struct malloc_call *call)
{
    struct lane *lane = MALLOC_LANE;
    uint64_t head = __atomic_load_n(&call->queue->head, __ATOMIC_RELAXED);
    if (!has_space(call->queue, head, QUEUE_LONGEST_RECORD) || objects_may_be_moving())
        return;
    if (!lane->cache)
        open_cache(lane, malloc_state.cache, malloc_state.iseq_fingerprints, RING_ID_LIMIT);
    lane->vectors_saved = true;      /* at a function's entry, no vector register holds anything */
    lane->block_position = head * 8; /* the cache judges its misses by the bytes between them */
    struct call_event named = {{.lane = lane,
                                .innermost = call->innermost,
                                .end = call->end,
                                .exclusive = runs_one_ractor(),
                                .new_keys = 1,
                                .describe_site = describe_call,
                                .put_definition = define_in_queue,
                                .put_frame = put_frame_in_queue},
                               call};

    struct cache_entry *site = find_site(&named.event, call->caller);
    if (!site)
        return;
    /* A frame may evict the entry, but its id keeps its meaning as a site. */
    call->site = id_of(lane, site);
    uint32_t weight = call->is_sample                      ? call->sample_stack_weight
                      : call->size >= ALWAYS_STACKED_BYTES ? config.stack_rate > 0
                                                           : stack_weight(lane, site);
    call->record = weight ? put_stack(&named.event, weight) : QUEUE_BLOCK;
}
