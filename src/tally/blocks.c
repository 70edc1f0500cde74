/* Counts the records of malloc's queue. */
#include "memattach/base/scope.h"
#include "state.h"

#define PREFETCH_WORDS 16
#define SIZE_MASK ((UINT64_C(1) << QUEUE_SIZE_BITS) - 1)
/* An address in a raw record may come to mean other code after a GC, or an unloaded library. */
#define RAW_CACHE_SECONDS 0.25

struct error *block_tally_create(struct block_tally **created, struct tally *tally,
                                 struct queue *queue, uint64_t capacity, bool is_exact,
                                 struct block_namer namer)
{
    struct block_tally *blocks = *created = tally->blocks = calloc(1, sizeof(*blocks));
    if (!blocks)
        return error_no_memory();
    blocks->tally = tally;
    blocks->namer = namer;
    blocks->is_exact = is_exact;
    queue_open(&blocks->reader, queue, capacity);
    return NULL;
}

void block_tally_destroy(struct block_tally *blocks)
{
    if (!blocks)
        return;
    block_table_deinit(&blocks->live);
    intern_deinit(&blocks->raw_keys);
    vec_deinit(&blocks->raw_values);
    vec_deinit(&blocks->raw_stack.frames);
    free(blocks);
}

/* The result's entry is empty if no such block is live. Its sample is the caller's to release. */
ALWAYS_INLINE struct freeing end_block(struct block_tally *blocks, uint64_t address)
{
    struct block block;
    if (!block_table_take(&blocks->live, address, &block))
        return (struct freeing){0};
    struct freeing freeing = {block.entry, age_at(blocks->gcs, block.entry.generation), block.size,
                              0};
    note_peak(&blocks->tally->block_peak);
    count_free(&blocks->tally->tables, &blocks->tally->block_peak, freeing, 1);
    return freeing;
}

static bool free_block(struct block_tally *blocks, uint64_t address)
{
    struct live_entry entry = end_block(blocks, address).entry;
    release_sample(&blocks->tally->tables, entry);
    return entry.owner;
}

static void start_realloc(struct block_tally *blocks, uint64_t address)
{
    struct realloc_call *call = &blocks->reallocs[blocks->realloc_count++ % RECENT_REALLOCS];
    release_sample(&blocks->tally->tables, call->freeing.entry);
    *call = (struct realloc_call){address, end_block(blocks, address)};
}

static struct error *undo_realloc(struct block_tally *blocks, uint64_t address)
{
    for (size_t back = 1; back <= MIN(blocks->realloc_count, RECENT_REALLOCS); back++) {
        struct realloc_call *call =
            &blocks->reallocs[(blocks->realloc_count - back) % RECENT_REALLOCS];
        if (call->address != address)
            continue;
        struct freeing freeing = call->freeing;
        if (freeing.entry.owner) {
            free_block(blocks, address);
            TRY(block_table_add(&blocks->live,
                                (struct block){address, freeing.malloc_bytes, freeing.entry}));
            count_free(&blocks->tally->tables, &blocks->tally->block_peak, freeing, -1);
        }
        *call = (struct realloc_call){0};
        break;
    }
    return NULL;
}

/* `stack` may be null. */
static struct error *add_block(struct block_tally *blocks, uint64_t address, uint64_t size,
                               uint32_t row, const struct sampled_stack *stack)
{
    struct tally *tally = blocks->tally;
    struct live_entry entry = {row, blocks->gcs & ~ALLOCATED_EARLIER};
    if (!address)
        return NULL;
    blocks->implied_frees += free_block(blocks, address);
    credit(tally->block_peak.serial, &tally->tables.rows.items[row], entry.generation, size, 1);
    tally->block_peak.bytes_in_use += size;
    if (stack)
        TRY(add_sample(&tally->tables, &tally->block_peak, &entry, size, stack,
                       &tally->facts.stacks_overflowed));
    return block_table_add(&blocks->live, (struct block){address, size, entry});
}

static inline void free_if_sampled(struct block_tally *blocks, uint64_t address)
{
    if (*queue_sampled(blocks->reader.queue, address))
        free_sample(blocks->tally, address);
}

static inline struct error *count_record(struct block_tally *blocks, const uint64_t *words)
{
    enum queue_record record = words[0] & QUEUE_RECORD_MASK;
    const uint64_t payload = words[0] >> QUEUE_PAYLOAD_SHIFT, *rest = words + 1;
    struct lane_state *lane = &blocks->tally->lanes[QUEUE_LANE];
    const struct ring_definition *definition = (const struct ring_definition *)(rest + 1);
    const struct sampled_stack *stack = NULL;
    uint32_t row = 0;
    switch (record) {
    case QUEUE_SAMPLE:
        return announce_sample(&blocks->tally->owned, payload, (const struct queue_sample *)rest);
    case QUEUE_SAMPLE_FREE:
        free_sample(blocks->tally, payload);
        return NULL;
    case QUEUE_FREE:
        free_if_sampled(blocks, payload);
        blocks->older_frees += !free_block(blocks, payload);
        return NULL;
    case QUEUE_REALLOC:
        free_if_sampled(blocks, payload);
        start_realloc(blocks, payload);
        return NULL;
    case QUEUE_REALLOC_FAILED:
        return undo_realloc(blocks, payload);
    case QUEUE_DEFINE:
        return read_definition(blocks->tally, lane, definition, (const char *)(definition + 1),
                               rest[0]);
    case QUEUE_STACK:
        start_stack(lane, payload);
        return NULL;
    case QUEUE_FRAME:
        return add_frame(blocks->tally, lane, payload);
    case QUEUE_RAW_BLOCK:
        TRY(find_raw_row(blocks, (const struct queue_raw *)(rest + 1), rest[0] >> QUEUE_SIZE_BITS,
                         &row));
        stack = &blocks->raw_stack;
        break;
    case QUEUE_STACKED_BLOCK:
    case QUEUE_CUT_BLOCK:
        lane->stack.cut = record == QUEUE_CUT_BLOCK;
        stack = &lane->stack;
        __attribute__((fallthrough));
    default:
        TRY(row_of_site(blocks->tally, lane, rest[0] >> QUEUE_SIZE_BITS, &row));
    }
    bool is_sample = false;
    if (blocks->tally->owned.announced.count)
        TRY(count_sample(blocks->tally, payload, row, stack, &is_sample));
    return is_sample || !blocks->is_exact
               ? NULL
               : add_block(blocks, payload, rest[0] & SIZE_MASK, row, stack);
}

/* A word that holds no address only wastes the fetch. */
static void prefetch(const struct block_table *live, uint64_t word)
{
    const struct block *home = &live->buckets[block_home(live, word >> QUEUE_PAYLOAD_SHIFT)];
    __builtin_prefetch(home, 1);
    __builtin_prefetch(home + 1, 1);
}

struct error *count_queue_records(struct block_tally *blocks, const uint64_t *words, size_t count)
{
    for (size_t at = 0, ahead = 0; at < count; at += queue_record_words(words + at)) {
        for (; blocks->live.capacity && ahead < MIN(at + PREFETCH_WORDS, count); ahead++)
            prefetch(&blocks->live, words[ahead]);
        TRY(count_record(blocks, words + at));
    }
    return NULL;
}

void block_tally_note_gcs(struct block_tally *blocks, uint64_t gcs)
{
    double now = blocks->tally->now;
    if ((uint32_t)gcs > blocks->gcs || now - blocks->raw_since > RAW_CACHE_SECONDS) {
        clear_raw_cache(blocks);
        blocks->raw_since = now;
    }
    blocks->gcs = MAX(blocks->gcs, (uint32_t)gcs);
}

void start_block_drain(struct block_tally *blocks)
{
    block_tally_note_gcs(blocks, blocks->tally->gcs);
    retry_owners(blocks->tally);
}

struct block_facts block_tally_facts(const struct block_tally *blocks)
{
    return (struct block_facts){queue_dropped(&blocks->reader), blocks->implied_frees};
}
