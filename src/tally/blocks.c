/* Keeps the accounts of blocks as they come and go. */
#include "block_state.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#define SIZE_MASK ((UINT64_C(1) << QUEUE_SIZE_BITS) - 1)
#define WEIGHT_LIMIT (1 << 24)
/* An address in a raw record may come to mean other code after a GC, or an unloaded library. */
#define RAW_MEMORY_SECONDS 0.25
#define STACK_OVERHEAD (sizeof(struct stack) + sizeof(struct block_account) + 100)

static void foresee(void *context, uint64_t address)
{
    const struct block_table *live = &((struct block_tally *)context)->live;
    if (!live->capacity)
        return;
    const struct block *home = &live->places[block_home(live, address)];
    __builtin_prefetch(home, 1);
    __builtin_prefetch(home + 1, 1);
}

struct error *block_tally_create(struct block_tally **created, struct queue *queue,
                                 uint64_t capacity, const struct ruby_layout *layout,
                                 struct block_namer namer)
{
    struct block_tally *tally = *created = calloc(1, sizeof(*tally));
    if (!tally)
        return error_no_memory();
    tally->reader.queue = queue;
    tally->reader.capacity = capacity;
    tally->namer = namer;
    queue_open(&tally->reader);
    return tally_create(&tally->names, layout, 1, NULL);
}

void block_tally_destroy(struct block_tally *tally)
{
    if (!tally)
        return;
    tally_destroy(tally->names);
    block_table_deinit(&tally->live);
    intern_deinit(&tally->row_keys);
    intern_deinit(&tally->raw_keys);
    vec_deinit(&tally->rows);
    vec_deinit(&tally->stacks);
    vec_deinit(&tally->samples);
    vec_deinit(&tally->raw_values);
    vec_deinit(&tally->raw_stack);
    free(tally);
}

/* A `weight` of -1 takes a free back. */
static void count_free(struct block_account *account, const struct block *block, unsigned age,
                       uint64_t weight)
{
    struct profile_counts *counts = &account->counts;
    if (block->allocation & ALLOCATED_EARLIER) {
        counts->earlier_live -= weight;
        counts->earlier_bytes -= weight * block->size;
        return;
    }
    counts->live -= weight;
    counts->live_bytes -= weight * block->size;
    counts->freed += weight;
    counts->freed_by_age[age] += weight;
}

static void count_end(struct block_tally *tally, const struct realloc_call *end, uint64_t sign)
{
    struct block_account *row = &tally->rows.items[end->sample.row];
    keep_block_peak(tally->peak_serial, row);
    count_free(row, &end->block, end->age, sign);
    tally->resident_bytes -= sign * end->block.size;
    if (!end->sample.weight)
        return;
    struct block_account *stack = &tally->stacks.items[end->sample.stack];
    keep_block_peak(tally->peak_serial, stack);
    count_free(stack, &end->block, end->age, sign * end->sample.weight);
}

/* False for a block that is older than the attach. */
static bool end_block(struct block_tally *tally, uint64_t address, struct realloc_call *end)
{
    if (!block_table_take(&tally->live, address, &end->block))
        return false;
    uint32_t owner = end->block.owner;
    end->age = age_at(tally->gcs, end->block.allocation);
    end->sample = (struct sample){.row = owner};
    if (owner & OWNER_IS_SAMPLE) {
        struct sample *sample = &tally->samples.items[owner & ~OWNER_IS_SAMPLE];
        end->sample = *sample;
        sample->weight = tally->unused_sample;
        tally->unused_sample = (owner & ~OWNER_IS_SAMPLE) + 1;
    }
    count_end(tally, end, 1);
    return true;
}

static struct error *keep_block(struct block_tally *tally, struct block block, struct sample sample)
{
    block.owner = sample.row;
    if (sample.weight && tally->unused_sample) {
        block.owner = (tally->unused_sample - 1) | OWNER_IS_SAMPLE;
        struct sample *unused = &tally->samples.items[tally->unused_sample - 1];
        tally->unused_sample = unused->weight;
        *unused = sample;
    } else if (sample.weight) {
        block.owner = (uint32_t)tally->samples.count | OWNER_IS_SAMPLE;
        TRY(VEC_PUSH(&tally->samples, sample));
    }
    return block_table_add(&tally->live, block);
}

static struct error *undo_realloc(struct block_tally *tally, uint64_t address)
{
    for (size_t back = 1; back <= MIN(tally->realloc_count, RECENT_REALLOCS); back++) {
        struct realloc_call *call =
            &tally->reallocs[(tally->realloc_count - back) % RECENT_REALLOCS];
        if (call->block.address != address)
            continue;
        struct realloc_call kept = *call, other;
        call->block.address = 0;
        if (kept.block.owner == UINT32_MAX || !address)
            return NULL;
        end_block(tally, address, &other);
        count_end(tally, &kept, UINT64_MAX);
        return keep_block(tally, kept.block, kept.sample);
    }
    return NULL;
}

static void count_allocation(uint32_t peak_serial, struct block_account *account, uint64_t size,
                             uint64_t weight)
{
    keep_block_peak(peak_serial, account);
    account->counts.allocated += weight;
    account->counts.allocated_bytes += weight * size;
    account->counts.live += weight;
    account->counts.live_bytes += weight * size;
}

/* Leaves the sample's weight 0 if there is no room for another stack. */
static struct error *sample_stack(struct block_tally *tally, struct block_stack stack,
                                  uint64_t size, struct sample *sample)
{
    struct tally *names = tally->names;
    struct stack_key key = {.row = sample->row, .cut = stack.cut};
    size_t bytes = stack.count * sizeof(*stack.frames);
    if (new_stack_bytes(names, STACK_OVERHEAD) > STACK_BYTES_LIMIT &&
        !(intern_find(&names->frame_lists, stack.frames, bytes, &key.frames) &&
          intern_find(&names->stack_keys, &key, sizeof(key), &sample->stack))) {
        tally->facts.stacks_overflowed = true;
        return NULL;
    }
    TRY(VEC_RESERVE(&names->stacks, names->stacks.count + 1));
    TRY(VEC_RESERVE(&tally->stacks, tally->stacks.count + 1));
    TRY(intern(&names->frame_lists, stack.frames, bytes, &key.frames));
    TRY(intern(&names->stack_keys, &key, sizeof(key), &sample->stack));
    if (sample->stack == names->stacks.count) {
        names->stacks.items[names->stacks.count++] = (struct stack){0};
        tally->stacks.items[tally->stacks.count++] =
            (struct block_account){.peak_serial = tally->peak_serial};
    }
    sample->weight = MIN(stack.weight, WEIGHT_LIMIT);
    names->stacks.items[sample->stack].samples++;
    names->stacks.items[sample->stack].weight_ever += sample->weight;
    count_allocation(tally->peak_serial, &tally->stacks.items[sample->stack], size, sample->weight);
    return NULL;
}

static struct error *add_block(struct block_tally *tally, uint64_t address, uint64_t size,
                               uint32_t row, struct block_stack stack)
{
    struct realloc_call unseen;
    struct sample sample = {.row = row};
    if (!address)
        return NULL;
    tally->facts.implied_frees += end_block(tally, address, &unseen);
    if (stack.weight && stack.count)
        TRY(sample_stack(tally, stack, size, &sample));
    count_allocation(tally->peak_serial, &tally->rows.items[row], size, 1);
    tally->resident_bytes += size;
    if (tally->resident_bytes > tally->peak_bytes) {
        tally->peak_bytes = tally->resident_bytes;
        tally->peak_serial++;
    }
    return keep_block(tally, (struct block){address, size, 0, tally->gcs & ~ALLOCATED_EARLIER},
                      sample);
}

static struct error *add_named_block(struct block_tally *tally, enum queue_record record,
                                     uint64_t address, uint64_t size_and_site)
{
    struct lane_state *lane = tally->names->lanes;
    uint32_t row = tally->row_of_site[size_and_site >> QUEUE_SIZE_BITS];
    struct block_stack stack = {lane->stack.items, lane->stack.count,
                                record == QUEUE_BLOCK ? 0 : lane->weight,
                                record == QUEUE_CUT_BLOCK};
    if (!row)
        return error_new("the process has written over the record of its mallocs");
    return add_block(tally, address, size_and_site & SIZE_MASK, row - 1, stack);
}

static struct error *add_raw_block(struct block_tally *tally, uint64_t address,
                                   const uint64_t *words)
{
    struct block_stack stack = {0};
    uint32_t row = 0;
    TRY(find_raw_site(tally, (const struct queue_raw *)(words + 1), words[0] >> QUEUE_SIZE_BITS,
                      &row, &stack));
    return add_block(tally, address, words[0] & SIZE_MASK, row, stack);
}

static struct error *count_record(void *context, enum queue_record record, uint64_t payload,
                                  const uint64_t *rest)
{
    struct block_tally *tally = context;
    struct lane_state *lane = tally->names->lanes;
    struct realloc_call end;
    switch (record) {
    case QUEUE_FREE:
        end_block(tally, payload, &end);
        return NULL;
    case QUEUE_REALLOCATING:
        if (!end_block(tally, payload, &end))
            end = (struct realloc_call){.block = {.address = payload, .owner = UINT32_MAX}};
        tally->reallocs[tally->realloc_count++ % RECENT_REALLOCS] = end;
        return NULL;
    case QUEUE_KEPT:
        return undo_realloc(tally, payload);
    case QUEUE_RAW_BLOCK:
        return add_raw_block(tally, payload, rest);
    case QUEUE_DEFINE:
        return learn_block_names(tally, rest);
    case QUEUE_STACK:
        lane->stack.count = 0;
        lane->weight = (uint32_t)MIN(payload, WEIGHT_LIMIT);
        return NULL;
    case QUEUE_FRAME:
        return learn_frame(lane, payload);
    default:
        return add_named_block(tally, record, payload, rest[0]);
    }
}

static const struct queue_sink sink = {count_record, foresee};

static void note_time(struct block_tally *tally, uint64_t gcs)
{
    double now = clock_now();
    if ((uint32_t)gcs > tally->gcs || now - tally->raw_since > RAW_MEMORY_SECONDS) {
        forget_raw_records(tally);
        tally->raw_since = now;
    }
    tally->gcs = MAX(tally->gcs, (uint32_t)gcs);
}

struct error *block_tally_drain(struct block_tally *tally, uint64_t gcs, bool last, uint64_t *bytes)
{
    note_time(tally, gcs);
    return queue_drain(&tally->reader, &sink, tally, last, bytes);
}

struct error *block_tally_set_aside(struct block_tally *tally, struct backlog *backlog,
                                    uint64_t *bytes)
{
    return queue_set_aside(&tally->reader, backlog, bytes);
}

struct error *block_tally_replay(struct block_tally *tally, uint64_t gcs,
                                 const struct backlog *backlog)
{
    note_time(tally, gcs);
    return queue_replay(backlog, &sink, tally);
}

struct block_facts block_tally_facts(const struct block_tally *tally)
{
    struct block_facts facts = tally->facts;
    facts.dropped = queue_dropped(&tally->reader);
    return facts;
}
