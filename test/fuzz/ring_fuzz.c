/* The input is a list of steps: records, nearly sound or raw, damage to the ring's header, and what
 * the profiler does in between. Every profile that results must add up, and load once saved. */
#include "../unit/memory_buffer.h"
#include "../unit/ring_writer.h"
#include "fuzz.h"
#include "memattach/model/merge.h"
#include "memattach/model/profile_file.h"
#include "memattach/tally/tally.h"

#define HEAP UINT64_C(0x7f0000000000)
#define PROFILE_LIMIT 4

enum action {
    STEP_ALLOCATION,
    STEP_FREE,
    STEP_MOVE,
    STEP_DEFINE,
    STEP_STACK,
    STEP_RECORD,
    STEP_RAW_WORD,
    STEP_NEW_BLOCK,
    STEP_DAMAGE,
    STEP_DRAIN,
    STEP_INTERVAL,
    STEPS,
};

struct run {
    const uint8_t *next, *end;
    struct memory_buffer heap;
    struct ring_writer writer;
    struct ring_reader *reader;
    struct tally *tally;
    uint32_t sample_rate;
    unsigned profiles;
    bool damaged;
};

static uint64_t take(struct run *run, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes && run->next < run->end; i++)
        value |= (uint64_t)*run->next++ << i * 8;
    return value;
}

static uint64_t take_address(struct run *run)
{
    return HEAP + take(run, 2) * 8;
}

static void define(struct run *run, unsigned lane)
{
    struct ring_definition definition = {.id = (uint16_t)take(run, 1)};
    definition.flags = (uint16_t)take(run, 1);
    definition.type = (uint16_t)take(run, 2);
    definition.line = (uint32_t)take(run, 4);
    definition.slot_size = (uint16_t)(take(run, 1) * 8);
    uint8_t texts[RING_TEXTS * UINT8_MAX];
    size_t size = 0;
    for (size_t i = 0; i < RING_TEXTS; i++) {
        definition.lengths[i] = (uint16_t)take(run, 1);
        for (size_t end = size + definition.lengths[i]; size < end; size++)
            texts[size] = (uint8_t)take(run, 1);
    }
    writer_define(&run->writer, lane, definition, texts);
}

static void put_stack(struct run *run, unsigned lane)
{
    uint64_t end = take_address(run), weight = take(run, 4), shape = take(run, 1);
    writer_word(&run->writer, lane, record_word(RING_STACK, weight));
    for (uint64_t depth = shape / 2 % 8; depth; depth--)
        writer_word(&run->writer, lane, record_word(RING_FRAME, take(run, 1)));
    writer_word(&run->writer, lane, record_word(RING_STACK_END, end + shape % 2));
}

static void drain(struct run *run, bool last)
{
    uint64_t bytes;
    run->damaged = run->damaged || !accepted(tally_drain(run->tally, run->reader, last, &bytes));
}

static void drain_through_backlog(struct run *run)
{
    AUTO(vec_deinit) struct backlog backlog = {0};
    uint64_t bytes;
    bool sound = accepted(tally_set_aside(run->tally, run->reader, &backlog, &bytes));
    run->damaged = !accepted(tally_replay(run->tally, &backlog)) || !sound;
}

static void check_sums(const struct run *run, const struct profile *profile)
{
    const struct profile_counts *totals = &profile->totals;
    REQUIRE(totals->allocated == totals->freed + totals->live && totals->live <= totals->allocated);
    REQUIRE(totals->live + totals->earlier_live == tally_facts(run->tally)->live);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct profile_counts *site = &profile->sites.items[i].counts;
        struct profile_counts sum = {0};
        VEC_EACH (stack, &profile->stacks)
            if (stack->site == i)
                profile_counts_add(&sum, &stack->counts);
        REQUIRE(!sum.allocated || (sum.allocated == site->allocated && sum.live == site->live &&
                                   sum.live_bytes == site->live_bytes));
    }
}

static void check_profile(struct run *run)
{
    for (size_t cursor = 0; tally_measure_buffers(run->tally, &run->heap.memory, &cursor);)
        continue;
    AUTO(profile_release) struct profile *profile = NULL;
    must(profile_create(&profile));
    must(tally_fill(run->tally, TALLY_WHOLE, run->profiles, profile));
    check_sums(run, profile);

    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    must(profile_save(file, profile, ROWS_MOST_ALLOCATED));
    (void)fclose(file);
    AUTO(profile_list_deinit) struct profile_list loaded = {0};
    must(profiles_parse(text, size, &loaded));
}

static void take_step(struct run *run)
{
    static const unsigned lanes[] = {0, 1, RING_ALLOCATION_LANES - 1, RING_FREE_LANE};
    struct ring_writer *writer = &run->writer;
    uint64_t choice = take(run, 1), first;
    unsigned lane = lanes[choice >> 6];
    switch ((enum action)((choice & 0x3f) % STEPS)) {
    case STEP_ALLOCATION:
        first = take_address(run);
        writer_allocation(writer, lane, first, take(run, 1));
        break;
    case STEP_FREE:
        writer_word(writer, lane, take_address(run) | RING_FREED);
        break;
    case STEP_MOVE:
        first = take(run, 5);
        writer_move(writer, lane, HEAP + (first & 0xffff) * 8, HEAP + (first >> 16 & 0xffff) * 8,
                    (first >> 32) * 8);
        break;
    case STEP_DEFINE:
        define(run, lane);
        break;
    case STEP_STACK:
        put_stack(run, lane);
        break;
    case STEP_RECORD:
        writer_word(writer, lane, take(run, 3) | RING_KIND_MASK);
        break;
    case STEP_RAW_WORD:
        writer_word(writer, lane, take(run, 8));
        break;
    case STEP_NEW_BLOCK:
        writer_start_block(writer, lane);
        break;
    case STEP_DAMAGE:
        first = take(run, 1);
        ((uint64_t *)&writer->ring->lanes[lane])[first % 3] += take(run, first & 4 ? 8 : 2);
        break;
    case STEP_INTERVAL:
        drain(run, false);
        if (run->profiles++ < PROFILE_LIMIT)
            check_profile(run);
        tally_start_interval(run->tally);
        break;
    default:
        if (lane)
            drain_through_backlog(run);
        else
            drain(run, false);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(64) uint8_t ring[RING_BYTES];
    struct run run = {data, data + size, memory_buffer(HEAP, data, size),
                      .writer.ring = (struct ring_header *)ring};
    uint64_t settings = take(&run, 1);
    struct ruby ruby = {.version = "3.1.0"};
    ruby.version[0] = settings & 1 ? '4' : '3';
    ruby.version[2] = settings & 1 ? '0' : '1';
    run.sample_rate = settings & 2 ? 100 : 1;
    must(ruby_choose_layout(&ruby));
    must(ring_reader_create(&run.reader, run.writer.ring));
    ring_reader_open(run.reader, RING_BYTES);
    must(tally_create(&run.tally, &ruby.layout, run.sample_rate, run.writer.ring));
    if (run.sample_rate > 1)
        tally_count_followed(run.tally);

    while (run.next < run.end && !run.damaged)
        take_step(&run);
    drain(&run, true);
    check_profile(&run);
    ring_dropped(run.reader);

    tally_destroy(run.tally);
    ring_reader_destroy(run.reader);
    memset(ring, 0, MAX(run.writer.highest_block + 1, RING_HEADER_BLOCKS) * RING_BLOCK_BYTES);
    return 0;
}
