/* Measures glibc's malloc by walking its chunks from the outside, while the process runs. */
#pragma once

#include "memattach/os/elf/image.h"
#include "memattach/os/proc/process.h"

/* Only resident bytes count. Small chunks in a thread's cache or a fast bin count as used. */
struct arena_usage {
    uint64_t used_bytes, free_bytes;
    uint32_t arenas;
    bool has_address; /* `address` is in one of malloc's heaps */
};

/* False if it took more than `seconds`, the process could not be read, or the chunks that were
 * found do not add up to malloc's own totals. */
bool arenas_measure(const struct process *process, const struct image *libc, uint64_t address,
                    double seconds, struct arena_usage *usage);
