/* Reads the ring in an order in which every address is freed before it is used again. The target
 * can write anything there, so each piece is copied first and then validated. */
#pragma once

#include "memattach/protocol/ring.h"
#include "memattach/tally/ring/records.h"

#include <stdbool.h>

struct ring_reader;

MUST_CHECK struct error *ring_reader_create(struct ring_reader **reader, struct ring_header *ring);
/* Adds to the pool the blocks in the ring's first `bytes` that it has never had. */
void ring_reader_open(struct ring_reader *reader, uint64_t bytes);
void ring_reader_destroy(struct ring_reader *reader);

/* A drain passes on what was published at its start. The sink gets a run of allocations, a run of
 * frees, or one other record but LINK and SYNC. After an error, the ring is not to be read again.
 */
MUST_CHECK struct error *ring_start_drain(struct ring_reader *reader, struct record_sink sink);
/* Reads only that lane, and only so far, for an event that belongs at this position. */
MUST_CHECK struct error *ring_drain_first_lane(struct ring_reader *reader, uint64_t position);
/* Reads the rest, and adds the drain's size to `bytes`. Set `last` once nothing writes any more. */
MUST_CHECK struct error *ring_finish_drain(struct ring_reader *reader, bool last, uint64_t *bytes);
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
