/* The buffers in the shared region: the ring, and after it malloc's queue or the records of a
 * trace. */
#pragma once

#include "memattach/session/attachment.h"

/* Sizes them to the budget, and gives the size of the whole region. */
MUST_CHECK struct error *buffers_plan(struct plan *plan, const struct settings *settings,
                                      uint64_t private_bytes, uint64_t *shared_bytes);
/* In the stop, once the readers exist: holds the process to the part that it can afford. */
void buffers_hold_back(struct attachment *attachment);
/* After the stop: touches pages, so that they are charged to memattach, and releases the rest. */
void buffers_open(struct attachment *attachment);
