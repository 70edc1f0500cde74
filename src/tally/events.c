/* Reads the ring and malloc's queue as one stream. A sample of malloc has the ring's position, so
 * that the peak of their sum is right, and a block's owner is live when the block is counted. */
#include "memattach/base/scope.h"
#include "state.h"

struct merge {
    struct ring_reader *reader;
    struct record_sink sink;
};

static struct error *take_from_queue(void *data, unsigned lane, const uint64_t *words, size_t count)
{
    (void)lane;
    const struct merge *merge = data;
    size_t taken = 0;
    for (size_t at = 0; at < count; at += queue_record_words(words + at)) {
        enum queue_record record = words[at] & QUEUE_RECORD_MASK;
        if (record != QUEUE_SAMPLE && record != QUEUE_SAMPLE_FREE)
            continue;
        if (at > taken)
            TRY(merge->sink.take(merge->sink.data, QUEUE_SINK_LANE, words + taken, at - taken));
        taken = at;
        TRY(ring_drain_first_lane(merge->reader, words[at + 1]));
    }
    return merge->sink.take(merge->sink.data, QUEUE_SINK_LANE, words + taken, count - taken);
}

struct error *read_events(struct tally *tally, struct ring_reader *reader, struct record_sink sink,
                          bool last, uint64_t *bytes)
{
    TRY(ring_start_drain(reader, sink));
    if (tally->blocks)
        TRY(queue_drain(&tally->blocks->reader,
                        (struct record_sink){take_from_queue, &(struct merge){reader, sink}}, last,
                        bytes));
    return ring_finish_drain(reader, last, bytes);
}

struct error *tally_set_aside(struct tally *tally, struct ring_reader *reader,
                              struct backlog *backlog, uint64_t *bytes)
{
    return read_events(tally, reader, backlog_sink(backlog), false, bytes);
}
