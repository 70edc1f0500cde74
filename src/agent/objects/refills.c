/* Samples objects where the allocator takes a page's free slots, so that its fast path and the
 * sweeper stay as they are. The sample is the page's first object, which has no class yet. Every
 * dead object's slot comes by here before it is used again, and that shows its free. */
#include "agent.h"

static uint64_t page_number(uint64_t object)
{
    return object >> __builtin_ctz(config.layout.heap_page_bytes);
}

/* Neighbours stay together, so a small heap touches little of the table. Some Rubies use only every
 * other page number, so each lap is shifted by one. */
static uint64_t row_of(uint64_t object)
{
    uint64_t page = page_number(object), lap = page >> STATE_SAMPLED_PAGE_BITS;
    return (page + lap) % (1 << STATE_SAMPLED_PAGE_BITS);
}

/* A page that Ruby has released and made again can have its slots elsewhere. */
static void record_frees(struct lane *lane, struct ring_header *ring, uint64_t first, uint64_t size)
{
    uint64_t row = row_of(first), bit = UINT64_C(1) << row % 64, *samples = state.page_samples[row];
    if (!(state.used_rows[row / 64] & bit))
        return;
    bool is_used = false;
    for (size_t i = 0; i < STATE_SAMPLES_IN_PAGE; i++) {
        uint64_t object = samples[i];
        if (page_number(object) != page_number(first) ||
            (object % size == first % size && WORD(object))) {
            is_used |= object != 0;
            continue;
        }
        samples[i] = 0;
        if (!put_word(lane, ring, object | RING_FREED))
            count_drop(lane, ring);
    }
    if (!is_used)
        state.used_rows[row / 64] &= ~bit;
}

/* With no place left, the oldest is forgotten. memattach may still see its slot empty. */
static void remember(uint64_t object)
{
    uint64_t row = row_of(object), *samples = state.page_samples[row];
    state.used_rows[row / 64] |= UINT64_C(1) << row % 64;
    for (size_t i = 0; i < STATE_SAMPLES_IN_PAGE && object; i++) {
        uint64_t older = samples[i];
        samples[i] = object;
        object = older;
    }
}

/* A GC takes back what is left of a page, so the pool's own count is better, where it has one. That
 * may lag behind, except right after a GC. Returns the allocations since the last refill. */
static uint64_t advance(struct refill_pool *pool, uint64_t counter, uint64_t offered)
{
    uint64_t before = pool->count;
    pool->count = counter ? WORD(counter) : 0;
    pool->position =
        counter && pool->gc_count != gc_count() ? pool->count : pool->position + pool->offered;
    pool->gc_count = gc_count();
    pool->offered = (uint32_t)offered;
    return before ? pool->count - before : offered;
}

/* A loop can keep step with the pages, so that most of them begin with the same line's object. The
 * object's position in the pool's allocations tells its phase in any loop whose length divides one
 * of these periods. A page is sampled sooner or later by how many samples its phases lack. The
 * short periods still tell that where some phases of the long ones never begin a page. */
#define LIST_PERIOD(period) period,
static const uint8_t periods[] = {REFILL_PERIODS(LIST_PERIOD)};

#define SAMPLE_PARTS (1 << 20)
#define MOST_CREDIT 256 /* samples */
#define USUAL_LACK_SAMPLES 8
#define LARGEST_LACK 4 /* samples */

/* Each of `lacks` counts in parts of a sample, as many as its period has phases. Only a lack beyond
 * the usual one counts, or the samples would always be ahead of the allocations. */
static int32_t lack_of_phase(const struct refill_pool *pool)
{
    int32_t lack = -pool->usual_lack;
#pragma GCC unroll 11 /* which turns the divisions into multiplications */
    for (size_t i = 0, first = 0; i < sizeof(periods); first += periods[i++])
        lack += pool->lacks[first + pool->position % periods[i]] * (SAMPLE_PARTS / periods[i]);
    return lack;
}

static void count_phase(struct refill_pool *pool)
{
    int16_t *lack = pool->lacks;
    pool->usual_lack += lack_of_phase(pool) / USUAL_LACK_SAMPLES;
    for (size_t i = 0; i < sizeof(periods); i++) {
        uint64_t sampled = pool->position % periods[i];
        for (uint64_t phase = 0; phase < periods[i]; phase++, lack++) {
            int sum = *lack + 1 - (phase == sampled ? periods[i] : 0);
            if (sum >= -LARGEST_LACK * periods[i] && sum <= LARGEST_LACK * periods[i])
                *lack = (int16_t)sum;
        }
    }
}

/* Large slots are sampled more often, as a few of them can be much of the bytes. */
static uint32_t mean_gap(const struct ring_header *ring, size_t pool_index)
{
    return ring_widen(ring, config.sample_rate >> (pool_index ? pool_index - 1 : 0));
}

/* The first sample waits for half a gap, or a pool that is hardly used would count for a whole.
 * The next few may hardly come early, as the usual lack is not known yet. */
static bool is_page_due(const struct refill_pool *pool, uint32_t gap)
{
    int64_t lack = lack_of_phase(pool), most = pool->samples * (SAMPLE_PARTS / USUAL_LACK_SAMPLES);
    int64_t place = SAMPLE_PARTS / 2 + pool->jitter - (lack < most ? lack : most);
    return pool->credit * SAMPLE_PARTS > place * gap;
}

/* Counting in allocations keeps the weights' sum right when the gap narrows, though a wide sample
 * may have come early. A phase that seldom begins a page can be due for several. */
static uint32_t take_due_samples(struct refill_pool *pool, uint64_t passed, uint32_t gap)
{
    if (pool->credit < (int64_t)gap * MOST_CREDIT)
        pool->credit += (int64_t)(passed < config.sample_rate ? passed : config.sample_rate);
    uint32_t samples = 0;
    for (; samples < LARGEST_LACK && is_page_due(pool, gap); samples++) {
        count_phase(pool);
        pool->samples++;
        pool->credit -= gap;
        pool->jitter =
            (int32_t)random_below(MAIN_LANE, config.seed, SAMPLE_PARTS) - SAMPLE_PARTS / 2;
    }
    return samples;
}

void record_refill(uint64_t page)
{
    struct ring_header *ring = state.ring;
    struct lane *lane = MAIN_LANE;
    uint64_t first = WORD(page + config.page_freelist);
    if (!first || cannot_record(lane, ring))
        return;
    uint64_t size = config.layout.slots_vary ? slot_size_of_page(page) : SMALLEST_SLOT;
    ready_cache(lane);
    note_gc(lane, ring);
    record_frees(lane, ring, first, size);

    size_t index = (size_t)__builtin_ctzl(size / SMALLEST_SLOT) % RUBY_COUNTER_LIMIT;
    struct refill_pool *pool = &state.pools[index];
    bool has_counter = config.layout.slots_vary == config.layout.counts_by_pool;
    uint64_t passed = advance(pool, has_counter ? config.at.counters[index] : 0,
                              AT(uint16_t, page + config.page_free_slots));
    uint32_t gap = mean_gap(ring, index), samples = take_due_samples(pool, passed, gap);
    if (!samples)
        return;
    remember(first);
    lane->weight = samples * gap;
    record_allocation(lane, ring, first, config.layout.slots_vary ? size << TAG_SLOT_SHIFT : 0,
                      runs_one_ractor());
}
