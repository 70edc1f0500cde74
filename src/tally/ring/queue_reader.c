#include "memattach/tally/ring/queue_reader.h"
#include "memattach/base/scope.h"

#include <string.h>

#define RECORD_MASK ((1U << QUEUE_PAYLOAD_SHIFT) - 1)
#define RELEASE_WORDS 0x4000
/* An empty queue starts over once it is this far in, so that few of its pages are ever in use. */
#define REWIND_WORDS 0x8000
#define PREFETCH_WORDS 16
#define REWIND_TRIES 4
#define DEFINITION_WORDS (1 + sizeof(struct ring_definition) / 8)
#define DROP_LIMIT (UINT64_C(1) << 48)

static void release_space(struct queue_reader *reader)
{
    __atomic_store_n(&reader->queue->limit, reader->position + reader->capacity, __ATOMIC_RELEASE);
}

void queue_open(struct queue_reader *reader, struct queue *queue, uint64_t capacity)
{
    reader->queue = queue;
    reader->capacity = capacity;
    release_space(reader);
}

/* A record's length in words, from its first two; 0 if it is invalid. */
static uint64_t length_of(uint64_t first, uint64_t second)
{
    uint64_t above_size = second >> QUEUE_SIZE_BITS, payload = first >> QUEUE_PAYLOAD_SHIFT;
    switch (first & RECORD_MASK) {
    case QUEUE_FREE:
    case QUEUE_REALLOC:
    case QUEUE_REALLOC_FAILED:
    case QUEUE_STACK:
    case QUEUE_FRAME:
        return 1;
    case QUEUE_BLOCK:
    case QUEUE_STACKED_BLOCK:
    case QUEUE_CUT_BLOCK:
        return above_size < RING_ID_LIMIT ? 2 : 0;
    case QUEUE_RAW_BLOCK:
        return above_size <= QUEUE_RAW_FRAMES
                   ? 2 + (sizeof(struct queue_raw) + above_size * sizeof(struct queue_frame)) / 8
                   : 0;
    case QUEUE_DEFINE:
        return payload >= DEFINITION_WORDS && payload < QUEUE_LONGEST_RECORD ? 1 + payload : 0;
    default:
        return 0;
    }
}

static bool is_valid_definition(const uint64_t *rest, uint64_t words)
{
    const struct ring_definition *definition = (const struct ring_definition *)(rest + 1);
    uint64_t size = 0;
    bool valid = definition->id < RING_ID_LIMIT;
    for (size_t i = 0; i < RING_TEXTS; i++) {
        valid &= definition->lengths[i] <= RING_TEXT_LIMIT;
        size += definition->lengths[i];
    }
    return valid && size <= (words - DEFINITION_WORDS) * 8;
}

/* Up to `head`, or to a record that its writer has not committed yet. */
static struct error *read_records(struct queue_reader *reader, uint64_t head,
                                  const struct queue_sink *sink, void *context)
{
    uint64_t *rest = reader->record, released = reader->position;
    while (reader->position < head) {
        uint64_t *words = &reader->queue->words[reader->position & (reader->capacity - 1)];
        uint64_t first = __atomic_load_n(words, __ATOMIC_ACQUIRE);
        if (!first)
            break;
        rest[0] = __atomic_load_n(words + 1, __ATOMIC_RELAXED);
        uint64_t length = length_of(first, rest[0]), payload = first >> QUEUE_PAYLOAD_SHIFT;
        if (length > 2) {
            memcpy(rest + 1, words + 2, (length - 2) * 8);
            memset(words + 2, 0, (length - 2) * 8);
        }
        enum queue_record record = first & RECORD_MASK;
        if (!length || (record == QUEUE_DEFINE && !is_valid_definition(rest, payload)))
            return ring_corrupt("invalid record of malloc");
        for (uint64_t i = 0; i < MIN(length, 2) && reader->position + PREFETCH_WORDS < head; i++)
            sink->prefetch(context, words[PREFETCH_WORDS + i] >> QUEUE_PAYLOAD_SHIFT);
        words[0] = words[length > 1] = 0;
        reader->position += length;
        TRY(sink->take(context, record, payload, rest));
        if (reader->position - released >= RELEASE_WORDS) {
            release_space(reader);
            released = reader->position;
        }
    }
    release_space(reader);
    return NULL;
}

static bool rewind_if_empty(struct queue_reader *reader)
{
    uint64_t empty = reader->position, start = ROUND_UP(empty, reader->capacity);
    if (!__atomic_compare_exchange_n(&reader->queue->head, &empty, start, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED))
        return false;
    reader->position = start;
    release_space(reader);
    return true;
}

struct error *queue_drain(struct queue_reader *reader, const struct queue_sink *sink, void *context,
                          bool last, uint64_t *bytes)
{
    for (int tries = 0; tries < REWIND_TRIES; tries++) {
        uint64_t start = reader->position;
        uint64_t head = __atomic_load_n(&reader->queue->head, __ATOMIC_ACQUIRE);
        TRY(read_records(reader, MIN(head, start + reader->capacity), sink, context));
        *bytes += (reader->position - start) * 8;
        if (last)
            reader->abandoned = reader->position < head;
        if (last || reader->position % reader->capacity < REWIND_WORDS || rewind_if_empty(reader) ||
            (tries && reader->position - start > REWIND_WORDS))
            break;
    }
    return NULL;
}

/* In a backlog every record has a second word, as its length may depend on that. */
static uint64_t kept_length(uint64_t first, uint64_t second)
{
    return MAX(length_of(first, second), 2);
}

static struct error *keep_record(void *backlog, enum queue_record record, uint64_t payload,
                                 const uint64_t *rest)
{
    uint64_t first = record | payload << QUEUE_PAYLOAD_SHIFT;
    return backlog_append(backlog, first, rest, (kept_length(first, rest[0]) - 1) * 8);
}

static void prefetch_nothing(void *backlog, uint64_t address)
{
    (void)backlog;
    (void)address;
}

struct error *queue_set_aside(struct queue_reader *reader, struct backlog *backlog, uint64_t *bytes)
{
    static const struct queue_sink sink = {keep_record, prefetch_nothing};
    return queue_drain(reader, &sink, backlog, false, bytes);
}

struct error *queue_replay(const struct backlog *backlog, const struct queue_sink *sink,
                           void *context)
{
    for (size_t at = 0; at < backlog->count;) {
        const uint64_t *words = backlog->items + at;
        at += kept_length(words[0], words[1]);
        if (at + PREFETCH_WORDS < backlog->count)
            sink->prefetch(context, backlog->items[at + PREFETCH_WORDS] >> QUEUE_PAYLOAD_SHIFT);
        TRY(sink->take(context, words[0] & RECORD_MASK, words[0] >> QUEUE_PAYLOAD_SHIFT,
                       words + 1));
    }
    return NULL;
}

uint64_t queue_dropped(const struct queue_reader *reader)
{
    uint64_t dropped = __atomic_load_n(&reader->queue->dropped, __ATOMIC_RELAXED);
    return MIN(dropped, DROP_LIMIT) + reader->abandoned;
}
