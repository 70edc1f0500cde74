/* glibc's fast bins: lists of small free chunks, whose headers still say that they are in use. They
 * have no limit, and stay until their arena next handles a large block. */
#pragma once

#include "counters.h"
#include "memattach/malloc/usage.h"

/* Moves their bytes from used to free. False at the deadline, or without memory. */
bool count_fast_bins(struct resident_pages *pages, const struct malloc_counters *counters,
                     struct malloc_usage *usage);
