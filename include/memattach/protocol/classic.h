/* The agent for Ruby 1.8.7: what the profiler and it agree on. */
#pragma once

#include "memattach/protocol/agent.h"

#define CLASSIC_CONFIG_BYTES 128

#ifndef __ASSEMBLER__

#include "memattach/protocol/classic_addresses.h"
#include "memattach/protocol/objects.h"

struct classic_config {
    struct classic_addresses at;
    uint64_t seed;
    uint32_t sample_rate;
};

/* Offsets in the image, of functions that keep every register, though not the flags. Each runs
 * before a store, and `free` and `deferred_frees` take what is about to be stored. */
struct classic_entries {
    uint32_t allocation, free, deferred_frees, gc, last_allocation;
};

/* The start of the image. The profiler fills in `config`. */
struct classic_head {
    union {
        struct classic_config config;
        uint8_t config_space[CLASSIC_CONFIG_BYTES];
    };
    struct classic_entries entries;
};

_Static_assert(sizeof(struct classic_config) <= CLASSIC_CONFIG_BYTES, "config");

extern const struct agent_image agent_classic_image;

#define CLASSIC_CLASS_CACHE 256
#define CLASSIC_AREAS 1024
#define CLASSIC_AREA_SHIFT 22
#define CLASSIC_SLOT_SHIFT 5 /* no two slots start within this many bits */

/* rb_newobj returns a blank slot, so an allocation is held here until the next event. */
struct classic_new_object {
    uint64_t object; /* 0 if none is held */
    uint64_t file, line;
    uint64_t position; /* the lane's position; once that has moved, this is recorded */
};

/* The agent's private memory. A forked child finds it zeroed, which switches the agent off. */
struct classic_state {
    struct ring_header *ring; /* null while recording is off */
    uint64_t gcs;             /* since the attach */
    struct classic_new_object new_object;
    uint32_t allocations_to_skip;
    int64_t search_debt; /* steps spent on finding names, less those that allocations have earned */

    struct lane lanes[1];

    /* A GC can free classes and the names of files, so entries last only until the next one. */
    struct classic_site {
        uint64_t file, class_object;
        uint32_t line, type;
        uint64_t expiry; /* valid while it equals `gcs` plus 1 */
    } sites[RING_ID_LIMIT];
    struct classic_class {
        uint64_t class_object, expiry;
        bool is_named;
        struct classic_text name;
    } classes[CLASSIC_CLASS_CACHE];
    struct classic_text file_name;

    /* A bit for each slot whose allocation was recorded, in a hash table of areas of memory. Only
     * the pages that are touched cost memory.
     */
    uint64_t area_numbers[CLASSIC_AREAS]; /* each plus 1; 0 if unused */
    uint64_t followed[CLASSIC_AREAS][1 << (CLASSIC_AREA_SHIFT - CLASSIC_SLOT_SHIFT - 6)];
};

#endif
