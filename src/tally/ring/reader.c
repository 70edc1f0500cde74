#include "memattach/tally/ring/reader.h"
#include "memattach/base/scope.h"

#include <string.h>
#include <unistd.h>

#define DROP_LIMIT (UINT64_C(1) << 52)

struct lane {
    unsigned number;
    uint64_t position, copied, published; /* read <= copied <= published */
    uint64_t block;                       /* 0 before the first */
    uint64_t awaited;                     /* the position of frees that must come first */
    uint64_t halt;
    uint64_t copy[RING_BLOCK_WORDS];
};

struct ring_reader {
    struct ring_header *ring;
    struct record_sink sink;
    uint64_t drain_start; /* the sum of the lanes' positions */
    uint64_t blocks;      /* that are open, with the header's */
    uint64_t answered;
    int answer; /* or -1 */
    bool is_halted;
    uint64_t asked_at_halt;
    struct lane lanes[RING_LANES];
};

static void give_back(struct ring_header *ring, uint64_t block)
{
    __atomic_fetch_or(&ring->spare[block / 64], UINT64_C(1) << block % 64, __ATOMIC_RELEASE);
    __atomic_fetch_add(&ring->spare_blocks, 1, __ATOMIC_RELEASE);
}

struct error *ring_reader_create(struct ring_reader **reader, struct ring_header *ring)
{
    *reader = calloc(1, sizeof(**reader));
    if (!*reader)
        return error_no_memory();
    (*reader)->ring = ring;
    (*reader)->answer = -1;
    ring->inquiry.version = RING_INQUIRY_VERSION;
    (*reader)->blocks = RING_HEADER_BLOCKS;
    return NULL;
}

void ring_reader_open(struct ring_reader *reader, uint64_t bytes)
{
    while (reader->blocks < bytes / RING_BLOCK_BYTES)
        give_back(reader->ring, reader->blocks++);
}

static void drop_answer(struct ring_reader *reader)
{
    if (reader->answer >= 0)
        close(reader->answer);
    reader->answer = -1;
}

void ring_reader_destroy(struct ring_reader *reader)
{
    if (reader)
        drop_answer(reader);
    free(reader);
}

static struct error *enter_block(const struct ring_reader *reader, struct lane *lane,
                                 uint64_t block)
{
    lane->block = block;
    return block >= RING_HEADER_BLOCKS && block < reader->blocks
               ? NULL
               : ring_corrupt("invalid block link");
}

uint64_t ring_open_inquiry(const struct ring_reader *reader)
{
    /* An inquiry from after a halt must wait, as drains do not reach its moment. */
    uint64_t asked = reader->is_halted
                         ? reader->asked_at_halt
                         : __atomic_load_n(&reader->ring->inquiry.asked, __ATOMIC_ACQUIRE);
    return asked == reader->answered ? 0 : asked;
}

void ring_answer(struct ring_reader *reader, uint64_t inquiry, int fd)
{
    reader->answered = inquiry;
    drop_answer(reader);
    reader->ring->inquiry.answer = reader->answer = fd;
    __atomic_store_n(&reader->ring->inquiry.answered, inquiry, __ATOMIC_RELEASE);
}

void ring_halt(struct ring_reader *reader)
{
    for (unsigned number = 0; number < RING_LANES; number++)
        reader->lanes[number].halt =
            __atomic_load_n(&reader->ring->lanes[number].position, __ATOMIC_ACQUIRE);
    reader->asked_at_halt = __atomic_load_n(&reader->ring->inquiry.asked, __ATOMIC_ACQUIRE);
    reader->is_halted = true;
}

void ring_resume(struct ring_reader *reader)
{
    reader->is_halted = false;
}

static struct error *read_position(struct ring_reader *reader, unsigned number)
{
    const struct ring_lane *shared = &reader->ring->lanes[number];
    struct lane *lane = &reader->lanes[number];
    uint64_t published =
        reader->is_halted ? lane->halt : __atomic_load_n(&shared->position, __ATOMIC_ACQUIRE);
    /* In this order, a position from after an inquiry is never seen without the inquiry. */
    if (ring_open_inquiry(reader)) {
        uint64_t halt = __atomic_load_n(&reader->ring->inquiry.positions[number], __ATOMIC_RELAXED);
        published = MIN(published, MAX(halt, lane->published));
    }
    if (published == lane->published)
        return NULL;
    if (published % 8 || published < lane->published || published - lane->position > RING_BYTES)
        return ring_corrupt("invalid write position");
    lane->number = number;
    lane->published = published;
    return lane->block
               ? NULL
               : enter_block(reader, lane, __atomic_load_n(&shared->first_block, __ATOMIC_RELAXED));
}

/* Reads a record that is no allocation or free. `count` words are available. */
static struct error *read_record(struct ring_reader *reader, struct lane *lane,
                                 const uint64_t *words, size_t count)
{
    enum ring_record record = words[0] & 0xff;
    uint64_t payload = words[0] >> RING_PAYLOAD_SHIFT;
    uint64_t following =
        record == RING_DEFINE ? payload : record == RING_MOVE || record == RING_TRANSIENT;
    if (following >= count)
        return ring_corrupt("invalid record length");
    lane->position += (1 + following) * 8;

    switch (record) {
    case RING_LINK:
        give_back(reader->ring, lane->block);
        lane->position = lane->copied = ROUND_UP(lane->position, RING_BLOCK_BYTES);
        return lane->position > lane->published ? ring_corrupt("invalid block link")
                                                : enter_block(reader, lane, payload);
    case RING_SYNC:
        lane->awaited = lane->number == RING_FREE_LANE ? 0 : payload;
        return NULL;
    case RING_DEFINE:
        TRY(ring_check_definition(words + 1, following));
        break;
    default:
        break;
    }
    return reader->sink.take(reader->sink.data, lane->number, words, 1 + following);
}

/* The length of the run of allocations, or of frees, that the first word starts. */
static size_t count_alike(const uint64_t *words, size_t most)
{
    size_t run = 1;
    for (uint64_t all, any; run + 4 <= most; run += 4) {
        all = words[0] & words[run] & words[run + 1] & words[run + 2] & words[run + 3];
        any = words[0] | words[run] | words[run + 1] | words[run + 2] | words[run + 3];
        if ((all ^ any) & RING_KIND_MASK)
            break;
    }
    while (run < most && !((words[run] ^ words[0]) & RING_KIND_MASK))
        run++;
    return run;
}

/* Reads one record or one run of addresses, which goes no further than `end`. */
static struct error *read_some(struct ring_reader *reader, struct lane *lane, uint64_t end)
{
    size_t first = lane->position % RING_BLOCK_BYTES / 8;
    if (lane->copied == lane->position) {
        size_t size = MIN(lane->published - lane->position, RING_BLOCK_BYTES - first * 8);
        memcpy(lane->copy + first, ring_block(reader->ring, lane->block) + first, size);
        lane->copied += size;
    }
    const uint64_t *words = lane->copy + first;
    uint64_t kind = words[0] & RING_KIND_MASK;
    if (kind > RING_FREED)
        return read_record(reader, lane, words, (lane->copied - lane->position) / 8);
    size_t run = count_alike(words, (MIN(end, lane->copied) - lane->position + 7) / 8);
    lane->position += run * 8;
    return reader->sink.take(reader->sink.data, lane->number, words, run);
}

/* Reads allocations as far as each lane may go, and sets how far the frees may then be read. */
static struct error *read_allocations(struct ring_reader *reader, uint32_t *busy, bool unordered,
                                      uint64_t *frees_end)
{
    const struct lane *frees = &reader->lanes[RING_FREE_LANE];
    *frees_end = frees->published;
    for (uint32_t rest = *busy; rest; rest &= rest - 1) {
        struct lane *lane = &reader->lanes[__builtin_ctz(rest)];
        while (lane->position < lane->published && (lane->awaited <= frees->position || unordered))
            TRY(read_some(reader, lane, lane->published));
        if (lane->position < lane->published)
            *frees_end = MIN(*frees_end, lane->awaited);
        else
            *busy &= ~(1U << lane->number);
    }
    return NULL;
}

static uint64_t total_position(const struct ring_reader *reader)
{
    uint64_t total = 0;
    for (unsigned number = 0; number < RING_LANES; number++)
        total += reader->lanes[number].position;
    return total;
}

struct error *ring_start_drain(struct ring_reader *reader, struct record_sink sink)
{
    reader->sink = sink;
    reader->drain_start = total_position(reader);
    if (__atomic_load_n(&reader->ring->inquiry.taken, __ATOMIC_RELAXED) == reader->answered)
        drop_answer(reader);

    /* Frees first: the allocation of whatever they free is then sure to be seen as well. And the
     * first lane last, for the frees in it from before a second Ractor started. */
    TRY(read_position(reader, RING_FREE_LANE));
    for (unsigned number = RING_ALLOCATION_LANES; number--;)
        TRY(read_position(reader, number));
    return NULL;
}

struct error *ring_drain_first_lane(struct ring_reader *reader, uint64_t position)
{
    struct lane *lane = &reader->lanes[0];
    if (position > lane->published)
        TRY(read_position(reader, 0));
    position = MIN(position, lane->published);
    while (lane->position < position && lane->awaited <= reader->lanes[RING_FREE_LANE].position)
        TRY(read_some(reader, lane, position));
    return NULL;
}

struct error *ring_finish_drain(struct ring_reader *reader, bool last, uint64_t *bytes)
{
    uint64_t frees_end;
    uint32_t busy = 0;
    for (unsigned number = 0; number < RING_ALLOCATION_LANES; number++)
        busy |= (uint32_t)(reader->lanes[number].position < reader->lanes[number].published)
                << number;

    struct lane *frees = &reader->lanes[RING_FREE_LANE];
    TRY(read_allocations(reader, &busy, false, &frees_end));
    while (frees->position < frees->published) {
        while (frees->position < frees_end)
            TRY(read_some(reader, frees, frees_end));
        TRY(read_allocations(reader, &busy, false, &frees_end));
    }
    if (last)
        TRY(read_allocations(reader, &busy, true, &frees_end));
    *bytes += total_position(reader) - reader->drain_start;
    return NULL;
}

uint64_t ring_lanes_dropped(const struct ring_lane *lanes)
{
    uint64_t total = 0;
    for (unsigned number = 0; number < RING_LANES; number++) {
        uint64_t dropped = __atomic_load_n(&lanes[number].dropped, __ATOMIC_RELAXED);
        total += MIN(dropped, DROP_LIMIT);
    }
    return total;
}

uint64_t ring_dropped(const struct ring_reader *reader)
{
    return ring_lanes_dropped(reader->ring->lanes);
}
