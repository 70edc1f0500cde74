/* Everything that an allocation can need. */
#include "agent.h"

static struct cache_entry *site_of(const struct visit *visit, uint64_t object)
{
    struct key key = {.tag = tag_of(object, config.layout.slots_vary)};
    uint64_t innermost = visit->context ? WORD(visit->context + CONTEXT_FRAME) : 0;
    uint64_t end = innermost ? frames_end(visit->context) : 0;
    for (uint64_t frame = innermost; frame < end; frame += config.at.frame_size) {
        if (!runs_ruby_code(frame))
            continue;
        key.pc = WORD(frame + FRAME_PC) | (frame == innermost ? PC_IS_INNERMOST : 0);
        key.iseq = WORD(frame + FRAME_ISEQ);
        struct cache_entry *site = find_site(visit, key, frame);
        if (!site || !(site->marks & MARK_PASS))
            return site;
    }
    return find_site(visit, (struct key){.pc = PC_IS_INNERMOST, .tag = key.tag}, 0);
}

bool follow_frees(const struct visit *visit, uint64_t object)
{
    struct lane *lane = visit->lane;
    if (*last_free_near(object) <= lane->synced)
        return true;
    uint64_t position =
        __atomic_load_n(&visit->ring->lanes[RING_FREE_LANE].position, __ATOMIC_RELAXED);
    if (!put_record(lane, visit->ring, RING_SYNC, position))
        return false;
    lane->synced = position;
    return true;
}

static void record_allocation(struct lane *lane, struct ring_header *ring, uint64_t object,
                              bool exclusive)
{
    if (is_shut_out(lane, ring))
        return;
    ready_cache(lane);
    struct visit visit = {lane, ring, current_context(config.layout.context_is_thread_local),
                          exclusive};
    note_allocating_thread(visit.context);
    bool in_order = follow_frees(&visit, object);
    note_gc(lane, ring);

    struct cache_entry *site = in_order ? site_of(&visit, object) : NULL;
    uint64_t *word = site ? reserve(lane, ring, 1) : NULL;
    if (word) {
        if (config.sample_rate > 1) {
            __atomic_fetch_add(ring_followed(ring, object), 1, __ATOMIC_RELAXED);
            state.followed = ring->followed;
        }
        if (site->marks & MARK_CODE)
            forget_predecessor(object);
        *word = object | id_of(lane, site) << RING_ADDRESS_BITS;
        publish(lane, word + 1);
        sample_stack(&visit, site, object);
    } else {
        count_drop(lane, ring);
    }
    lane->free_limit = NULL;
    restore_vectors(lane);
}

void record_exclusive_allocation(uint64_t object)
{
    record_allocation(MAIN_LANE, state.ring, object, true);
}

/* The first call only starts the count, or the very first object would stand for too many. */
static bool is_sampled(struct lane *lane, int32_t *allocations_to_skip)
{
    bool started = lane->random;
    *allocations_to_skip = (int32_t)random_gap(lane, config.seed, config.sample_rate) - 1;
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
        record_allocation(lane, state.ring, object, false);
}
