/* Reads the queue of malloc's events. The target can write anything there, so each record is copied
 * and then validated. */
#pragma once

#include "memattach/protocol/queue.h"
#include "memattach/tally/ring/records.h"

#include <stdbool.h>

struct queue_reader {
    struct queue *queue;
    uint64_t capacity; /* in words */
    uint64_t position;
    uint64_t abandoned; /* 1 if a writer died before its commit */
    uint64_t copy[2 * QUEUE_LONGEST_RECORD];
};

/* A record's length, from its first two words; 0 if it is invalid. */
static inline uint64_t queue_record_words(const uint64_t *record)
{
    uint64_t payload = record[0] >> QUEUE_PAYLOAD_SHIFT;
    switch (record[0] & QUEUE_RECORD_MASK) {
    case QUEUE_FREE:
    case QUEUE_REALLOC:
    case QUEUE_REALLOC_FAILED:
    case QUEUE_STACK:
    case QUEUE_FRAME:
        return 1;
    case QUEUE_SAMPLE_FREE:
        return 2;
    case QUEUE_SAMPLE:
        return QUEUE_SAMPLE_WORDS;
    case QUEUE_BLOCK:
    case QUEUE_STACKED_BLOCK:
    case QUEUE_CUT_BLOCK:
        return record[1] >> QUEUE_SIZE_BITS < RING_ID_LIMIT ? 2 : 0;
    case QUEUE_RAW_BLOCK:
        return record[1] >> QUEUE_SIZE_BITS <= QUEUE_RAW_FRAMES
                   ? queue_raw_words(record[1] >> QUEUE_SIZE_BITS)
                   : 0;
    case QUEUE_DEFINE:
        return payload && payload < QUEUE_LONGEST_RECORD ? 1 + payload : 0;
    default:
        return 0;
    }
}

/* For a zeroed reader, before the first write to `queue`. */
void queue_open(struct queue_reader *reader, struct queue *queue, uint64_t capacity);
/* Passes on what is committed, several whole records at a time, and adds its size to `bytes`. Set
 * `last` once nothing writes any more. After an error, the queue is not to be read again. */
MUST_CHECK struct error *queue_drain(struct queue_reader *reader, struct record_sink sink,
                                     bool last, uint64_t *bytes);
uint64_t queue_dropped(const struct queue_reader *reader);
