/* Events that have left the shared memory, checked and in order, and wait to be counted. */
#pragma once

#include "memattach/base/vec.h"
#include "memattach/tally/ring/reader.h"

struct backlog VEC(uint64_t);

MUST_CHECK struct error *backlog_append(struct backlog *backlog, uint64_t first, const void *rest,
                                        size_t bytes);

/* As ring_drain(), with the backlog for its sink. */
MUST_CHECK struct error *ring_set_aside(struct ring_reader *reader, struct backlog *backlog,
                                        uint64_t *bytes);
MUST_CHECK struct error *ring_replay(const struct backlog *backlog, const struct ring_sink *sink,
                                     void *context);
