/* What the readers of the ring and the queue pass on: records that are copied, valid and in order.
 */
#pragma once

#include "memattach/base/vec.h"

#include <stdint.h>

struct record_sink {
    struct error *(*take)(void *data, unsigned lane, const uint64_t *words, size_t count);
    void *data;
};

/* Records that wait to be counted, while the counts must stand still. */
struct backlog VEC(uint64_t);

struct record_sink backlog_sink(struct backlog *backlog);
MUST_CHECK struct error *backlog_replay(const struct backlog *backlog, struct record_sink sink);

/* The error for a record that no agent would write. */
MUST_CHECK struct error *ring_corrupt(const char *fault);
/* Checks that the words hold a ring_definition with an id in range, and all of its texts. */
MUST_CHECK struct error *ring_check_definition(const uint64_t *words, size_t count);
