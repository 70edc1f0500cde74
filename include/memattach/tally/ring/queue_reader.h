/* Reads the queue of malloc's events. The target can write anything there, so each record is copied
 * and then validated. */
#pragma once

#include "memattach/protocol/queue.h"
#include "memattach/tally/ring/backlog.h"

#include <stdbool.h>

struct queue_reader {
    struct queue *queue;
    uint64_t capacity; /* in words */
    uint64_t position;
    uint64_t abandoned; /* 1 if a writer died before its commit */
    uint64_t record[QUEUE_LONGEST_RECORD];
};

struct queue_sink {
    /* `rest` is the words after the first. Counts, lengths and ids in them have been checked. */
    struct error *(*take)(void *context, enum queue_record record, uint64_t payload,
                          const uint64_t *rest);
    /* Gets the addresses of records that are about to come, to hide cache misses. */
    void (*prefetch)(void *context, uint64_t address);
};

/* For a zeroed reader, before the first write to `queue`. */
void queue_open(struct queue_reader *reader, struct queue *queue, uint64_t capacity);
/* Passes on what is committed, and adds its size to `bytes`. Set `last` once nothing writes any
 * more. After an error, the queue is not to be read again. */
MUST_CHECK struct error *queue_drain(struct queue_reader *reader, const struct queue_sink *sink,
                                     void *context, bool last, uint64_t *bytes);
/* As queue_drain(), with the backlog for its sink. */
MUST_CHECK struct error *queue_set_aside(struct queue_reader *reader, struct backlog *backlog,
                                         uint64_t *bytes);
MUST_CHECK struct error *queue_replay(const struct backlog *backlog, const struct queue_sink *sink,
                                      void *context);
uint64_t queue_dropped(const struct queue_reader *reader);
