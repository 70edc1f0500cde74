#include "memattach/tally/ring/backlog.h"
#include "memattach/base/scope.h"

#include <string.h>

enum sink_call {
    CALL_ALLOCATIONS,
    CALL_FREES,
    CALL_DEFINE,
    CALL_OTHER
};

/* A backlog holds the calls that the ring's sink would have had. This is the first word of each. */
union call_head {
    struct {
        uint8_t call, lane, record;
        uint32_t words; /* that follow */
    };
    uint64_t word;
};

struct error *backlog_append(struct backlog *backlog, uint64_t first, const void *rest,
                             size_t bytes)
{
    size_t count = backlog->count + 1 + (bytes + 7) / 8;
    TRY(VEC_RESERVE(backlog, count));
    backlog->items[backlog->count] = first;
    memcpy(backlog->items + backlog->count + 1, rest, bytes);
    backlog->count = count;
    return NULL;
}

static struct error *keep_call(struct backlog *backlog, union call_head head, const void *rest,
                               size_t bytes)
{
    head.words = (uint32_t)((bytes + 7) / 8);
    return backlog_append(backlog, head.word, rest, bytes);
}

static struct error *keep_allocations(void *backlog, unsigned lane, const uint64_t *words,
                                      size_t count)
{
    union call_head head = {.call = CALL_ALLOCATIONS, .lane = (uint8_t)lane};
    return keep_call(backlog, head, words, count * 8);
}

static struct error *keep_frees(void *backlog, const uint64_t *words, size_t count)
{
    return keep_call(backlog, (union call_head){.call = CALL_FREES}, words, count * 8);
}

static struct error *keep_definition(void *backlog, unsigned lane,
                                     const struct ring_definition *definition, const char *texts)
{
    char whole[sizeof(*definition) + (size_t)RING_TEXTS * RING_TEXT_LIMIT];
    size_t size = 0;
    for (size_t i = 0; i < RING_TEXTS; i++)
        size += definition->lengths[i];
    memcpy(whole, definition, sizeof(*definition));
    memcpy(whole + sizeof(*definition), texts, size);
    union call_head head = {.call = CALL_DEFINE, .lane = (uint8_t)lane};
    return keep_call(backlog, head, whole, sizeof(*definition) + size);
}

static struct error *keep_other(void *backlog, unsigned lane, enum ring_record record,
                                uint64_t payload, uint64_t next)
{
    union call_head head = {.call = CALL_OTHER, .lane = (uint8_t)lane, .record = (uint8_t)record};
    const uint64_t words[] = {payload, next};
    return keep_call(backlog, head, words, sizeof(words));
}

struct error *ring_set_aside(struct ring_reader *reader, struct backlog *backlog, uint64_t *bytes)
{
    static const struct ring_sink sink = {keep_allocations, keep_frees, keep_definition,
                                          keep_other};
    return ring_drain(reader, &sink, backlog, false, bytes);
}

static struct error *replay_call(union call_head head, const uint64_t *words,
                                 const struct ring_sink *sink, void *context)
{
    struct ring_definition definition;
    switch (head.call) {
    case CALL_ALLOCATIONS:
        return sink->allocations(context, head.lane, words, head.words);
    case CALL_FREES:
        return sink->frees(context, words, head.words);
    case CALL_DEFINE:
        memcpy(&definition, words, sizeof(definition));
        return sink->define(context, head.lane, &definition,
                            (const char *)words + sizeof(definition));
    default:
        return sink->other(context, head.lane, head.record, words[0], words[1]);
    }
}

struct error *ring_replay(const struct backlog *backlog, const struct ring_sink *sink,
                          void *context)
{
    for (size_t at = 0; at < backlog->count;) {
        union call_head head = {.word = backlog->items[at++]};
        TRY(replay_call(head, backlog->items + at, sink, context));
        at += head.words;
    }
    return NULL;
}
