/* Our mapping of a shared region, marked as ours for as long as we live.
 *
 * The mark is a robust futex, which the kernel changes when we die. Unlike a PID, it means the same
 * in every namespace, and reading it trusts the process with nothing. */
#pragma once

#include "memattach/protocol/journal.h"

/* Call both from the main thread. */
MUST_CHECK struct error *owner_map(int fd, size_t size, struct shared_header **shared);
void owner_unmap(struct shared_header *shared, size_t size);
