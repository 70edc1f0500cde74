#include "memattach/tally/ring/records.h"
#include "memattach/protocol/ring.h"

#include <string.h>

/* In a backlog, each call of the sink starts with a word that has its lane, and its count above. */
#define COUNT_SHIFT 8

static struct error *keep(void *data, unsigned lane, const uint64_t *words, size_t count)
{
    struct backlog *backlog = data;
    TRY(VEC_RESERVE(backlog, backlog->count + 1 + count));
    backlog->items[backlog->count++] = lane | count << COUNT_SHIFT;
    memcpy(backlog->items + backlog->count, words, count * sizeof(*words));
    backlog->count += count;
    return NULL;
}

struct record_sink backlog_sink(struct backlog *backlog)
{
    return (struct record_sink){keep, backlog};
}

struct error *backlog_replay(const struct backlog *backlog, struct record_sink sink)
{
    for (size_t at = 0, count; at < backlog->count; at += 1 + count) {
        count = backlog->items[at] >> COUNT_SHIFT;
        TRY(sink.take(sink.data, (uint8_t)backlog->items[at], backlog->items + at + 1, count));
    }
    return NULL;
}

struct error *ring_corrupt(const char *fault)
{
    return error_new("memattach's event buffer is corrupt (%s). Code in the process, such as a C "
                     "extension, has written over it",
                     fault);
}

struct error *ring_check_definition(const uint64_t *words, size_t count)
{
    const struct ring_definition *definition = (const struct ring_definition *)words;
    uint64_t size = sizeof(*definition);
    if (size > count * 8)
        return ring_corrupt("invalid definition");
    for (size_t i = 0; i < RING_TEXTS; i++)
        size += definition->lengths[i] <= RING_TEXT_LIMIT ? definition->lengths[i] : RING_BYTES;
    return size > count * 8 || definition->id >= RING_ID_LIMIT ? ring_corrupt("invalid definition")
                                                               : NULL;
}
