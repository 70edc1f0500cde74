/* Reads the ring in an order in which every address is freed before it is used again. The target
 * can write anything there, so each piece is copied first and then validated. */
#pragma once

#include "memattach/base/error.h"
#include "memattach/protocol/ring.h"

#include <stdbool.h>
#include <stddef.h>

/* Runs of words come straight from the reader's copy, and hold only addresses, ids and RING_FREED.
 */
struct ring_sink {
    struct error *(*allocations)(void *context, unsigned lane, const uint64_t *words, size_t count);
    struct error *(*frees)(void *context, const uint64_t *words, size_t count);
    /* The id is below RING_ID_LIMIT, and the texts have their stated lengths. */
    struct error *(*define)(void *context, unsigned lane, const struct ring_definition *definition,
                            const char *texts);
    /* Any other record but LINK and SYNC. `next` is the word that follows a MOVE. */
    struct error *(*other)(void *context, unsigned lane, enum ring_record record, uint64_t payload,
                           uint64_t next);
};

struct ring_reader;

/* The error for a record of the ring or the queue that no agent would write. */
MUST_CHECK struct error *ring_corrupt(const char *fault);

MUST_CHECK struct error *ring_reader_create(struct ring_reader **reader, struct ring_header *ring);
/* Adds to the pool the blocks in the ring's first `bytes` that it has never had. */
void ring_reader_open(struct ring_reader *reader, uint64_t bytes);
void ring_reader_destroy(struct ring_reader *reader);

/* Passes on what is published, and sets `bytes` to its size. Set `last` once nothing writes
 * any more. After an error, the ring is not to be read again. */
MUST_CHECK struct error *ring_drain(struct ring_reader *reader, const struct ring_sink *sink,
                                    void *context, bool last, uint64_t *bytes);
uint64_t ring_dropped(const struct ring_reader *reader);
/* The dropped events, from a copy of a ring's lanes. */
uint64_t ring_lanes_dropped(const struct ring_lane *lanes);

/* For a stopped target. Until ring_resume(), drains go no further than this moment. */
void ring_halt(struct ring_reader *reader);
void ring_resume(struct ring_reader *reader);

/* The number of an inquiry that awaits its answer, or 0. Drains go no further than its moment. */
uint64_t ring_open_inquiry(const struct ring_reader *reader);
/* Takes over `fd`, which may be -1. */
void ring_answer(struct ring_reader *reader, uint64_t inquiry, int fd);
