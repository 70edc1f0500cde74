/* Measures what malloc holds by reading its structures from the outside, while the process runs. */
#pragma once

#include "memattach/model/memory_parts.h"
#include "memattach/os/elf/image.h"
#include "memattach/os/proc/resident.h"

#define MALLOC_LARGE_BYTES 0x10000

struct ranges VEC(struct range);

/* Only bytes in unclaimed resident pages count. malloc's own records count as used, and so do small
 * blocks in a thread's cache. */
struct malloc_usage {
    uint64_t used_bytes, free_bytes;
    uint32_t arenas;
    struct ranges large_blocks; /* in use, and of MALLOC_LARGE_BYTES or more */
    struct ranges areas;        /* all of malloc's memory */
};

/* `library` is the image that has malloc. `usage` starts zeroed. False if the deadline passes, or
 * the structures are not those of a known version. It claims no page. */
bool malloc_measure(enum malloc_kind kind, const struct image *library,
                    struct resident_pages *pages, struct malloc_usage *usage);
void malloc_usage_deinit(struct malloc_usage *usage);
