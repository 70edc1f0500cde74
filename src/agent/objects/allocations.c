/* The slow path of an allocation, which does all that the templates cannot. */
#include "agent.h"

static bool define_in_ring(const struct event *event, struct key key,
                           struct description *description)
{
    (void)key;
    return description->marks & MARK_SKIP ||
           put_definition(event->lane, event->ring, &description->definition, description->texts);
}

static bool put_frame_in_ring(const struct event *event, uint64_t id)
{
    return put_record(event->lane, event->ring, RING_FRAME, id);
}

struct event object_event(struct lane *lane, struct ring_header *ring, uint64_t context,
                          bool exclusive)
{
    uint64_t innermost = context ? WORD(context + CONTEXT_FRAME) : 0;
    /* A line may have several keys at once. With --sample, stacks are so few that all get them. */
    return (struct event){.lane = lane,
                          .ring = ring,
                          .innermost = innermost,
                          .end = innermost ? frames_end(context) : 0,
                          .exclusive = exclusive,
                          .new_keys = MOST_TIMES_SEEN + (config.sample_rate > 1),
                          .describe_site = describe_object,
                          .put_definition = define_in_ring,
                          .put_frame = put_frame_in_ring};
}

static void put_stack(const struct event *event, uint64_t object, uint32_t weight)
{
    if (!weight || !event->innermost || !put_record(event->lane, event->ring, RING_STACK, weight))
        return;
    enum stack_result result =
        put_frames(event, event->end - config.at.frame_size, PC_IS_INNERMOST);
    if (result != STACK_LOST)
        put_record(event->lane, event->ring, RING_STACK_END,
                   object + (result == STACK_CUT ? RING_STACK_IS_CUT : 0));
}

static bool note_weight(struct lane *lane, struct ring_header *ring)
{
    if (lane->weight != lane->recorded_weight && !put_record(lane, ring, RING_WEIGHT, lane->weight))
        return false;
    lane->recorded_weight = lane->weight;
    return true;
}

void record_allocation(struct lane *lane, struct ring_header *ring, uint64_t object, uint64_t tag,
                       bool exclusive)
{
    if (cannot_record(lane, ring))
        return;
    ready_cache(lane);
    uint64_t context = current_context(config.layout.context_is_thread_local);
    struct event event = object_event(lane, ring, context, exclusive);
    note_allocating_thread(context);
    bool in_order = sync_with_frees(lane, ring, object) && note_weight(lane, ring);
    note_gc(lane, ring);

    bool began_job = false;
    bool is_ready = in_order && follow_context(lane, ring, &began_job);
    struct cache_entry *site = is_ready ? find_site(&event, tag | lane->phase) : NULL;
    uint64_t *word = site ? reserve(lane, ring, 1) : NULL;
    if (word) {
        if (config.counts_followed) {
            __atomic_fetch_add(ring_followed(ring, object), 1, __ATOMIC_RELAXED);
            state.followed = ring->followed;
        }
        if (site->marks & MARK_CODE)
            invalidate_address(object);
        *word = object | id_of(lane, site) << RING_ADDRESS_BITS;
        publish(lane, word + 1);
        note_run_site(lane, site, began_job);
        put_stack(&event, object, stack_weight(lane, site));
    } else {
        count_drop(lane, ring);
    }
    lane->free_limit = NULL;
    restore_vectors(lane);
}

void record_exclusive_allocation(uint64_t object)
{
    record_allocation(MAIN_LANE, state.ring, object, tag_of(object, config.layout.slots_vary),
                      true);
}

/* Starts the countdown to the next sample. The first call takes none, or the very first object
 * would stand for too many. */
static bool is_sampled(struct lane *lane, int32_t *allocations_to_skip)
{
    bool started = lane->random;
    lane->weight = config.follows_pace ? ring_widen(state.ring, config.sample_rate) : 0;
    uint32_t gap = lane->weight ? lane->weight : config.sample_rate;
    *allocations_to_skip = (int32_t)random_gap(lane, config.seed, gap) - 1;
    return started;
}

void record_sampled_allocation(uint64_t object)
{
    if (is_sampled(MAIN_LANE, &state.allocations_to_skip))
        record_exclusive_allocation(object);
}

void record_parallel_allocation(uint64_t object, struct lane *lane)
{
    if (lane->allocations_to_skip > 0)
        lane->allocations_to_skip--;
    else if (config.sample_rate == 1 || is_sampled(lane, &lane->allocations_to_skip))
        record_allocation(lane, state.ring, object, tag_of(object, config.layout.slots_vary),
                          false);
}
