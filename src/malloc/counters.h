/* The totals that glibc's malloc keeps for mallinfo(), read from the outside. */
#pragma once

#include "memattach/os/elf/image.h"

#define GLIBC_HEAP_ALIGNMENT (UINT64_C(64) << 20) /* HEAP_MAX_SIZE */

/* Offsets in struct malloc_state. */
struct arena_layout {
    uint64_t next, fast_bins; /* `fast_bins` is 0 if there are none */
};

/* Address space, whether resident or not. */
struct malloc_counters {
    uint64_t heap_bytes;   /* system_mem, summed over the arenas */
    uint64_t mapped_bytes; /* mmapped_mem: chunks with a mapping of their own */
    uint64_t main_heap_start;
    uint32_t arenas;
    uint64_t main_arena;
    const struct arena_layout *layout;
};

/* `brk_area` is what the kernel calls [heap]. False if the counters were not found. */
bool malloc_counters_read(const struct image *libc, struct range brk_area,
                          struct malloc_counters *counters);
