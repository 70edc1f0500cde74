/* Samples objects where the allocator takes a page's free slots, so that its fast path and the
 * sweeper stay as they are. The sample is the page's first object, which has no class yet. Every
 * dead object's slot comes by here before it is used again, and that shows its free. */
#include "agent.h"

static uint64_t page_number(uint64_t object)
{
    return object >> __builtin_ctz(config.layout.heap_page_bytes);
}

static uint64_t *samples_near(uint64_t object)
{
    return state.page_samples[page_number(object) * HASH_FACTOR >> (64 - STATE_SAMPLED_PAGE_BITS)];
}

/* A page that Ruby has released and made again can have its slots elsewhere. */
static void record_frees(struct lane *lane, struct ring_header *ring, uint64_t first, uint64_t size)
{
    uint64_t *samples = samples_near(first);
    for (size_t i = 0; i < STATE_SAMPLES_IN_PAGE; i++) {
        uint64_t object = samples[i];
        if (page_number(object) != page_number(first) ||
            (object % size == first % size && WORD(object)))
            continue;
        samples[i] = 0;
        if (!put_word(lane, ring, object | RING_FREED))
            count_drop(lane, ring);
    }
}

/* With no place left, the oldest is forgotten. memattach may still see its slot empty. */
static void remember(uint64_t object)
{
    uint64_t *samples = samples_near(object);
    for (size_t i = 0; i < STATE_SAMPLES_IN_PAGE && object; i++) {
        uint64_t older = samples[i];
        samples[i] = object;
        object = older;
    }
}

/* A GC takes back what is left of a page, so the pool's own count is better, where it has one. */
static uint64_t allocations_since_refill(uint64_t page, uint64_t size)
{
    uint64_t offered = AT(uint16_t, page + config.page_free_slots);
    size_t pool = (size_t)__builtin_ctzl(size / SMALLEST_SLOT) % RUBY_COUNTER_LIMIT;
    if (config.layout.slots_vary != config.layout.counts_by_pool || !config.at.counters[pool])
        return offered;
    uint64_t before = state.pool_counts[pool];
    state.pool_counts[pool] = WORD(config.at.counters[pool]);
    return before ? state.pool_counts[pool] - before : offered;
}

void record_refill(uint64_t page)
{
    struct ring_header *ring = state.ring;
    struct lane *lane = MAIN_LANE;
    uint64_t first = WORD(page + config.page_freelist);
    if (!first || cannot_record(lane, ring))
        return;
    uint64_t size = config.layout.slots_vary ? slot_size(first) : SMALLEST_SLOT;
    ready_cache(lane);
    note_gc(lane, ring);
    record_frees(lane, ring, first, size);

    uint64_t passed = allocations_since_refill(page, size);
    state.allocations_to_skip -=
        (int32_t)(passed < config.sample_rate ? passed : config.sample_rate);
    if (state.allocations_to_skip >= 0)
        return;
    state.allocations_to_skip += (int32_t)random_gap(lane, config.seed, config.sample_rate);
    remember(first);
    record_allocation(lane, ring, first, config.layout.slots_vary ? size << TAG_SLOT_SHIFT : 0,
                      runs_one_ractor());
}
