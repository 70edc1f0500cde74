/* The agent that records births and frees: what the profiler and it agree on. */
#pragma once

#include "memattach/agent/agent.h"

#define OBJECTS_CONFIG_BYTES 256

#ifndef __ASSEMBLER__

#include "memattach/ring/layout.h"
#include "memattach/ruby/abi.h"
#include "memattach/ruby/addresses.h"

struct objects_config {
    uint64_t busy_mark; /* first, for entry.S */
    struct ruby_addresses at;
    struct ruby_layout layout;
    uint32_t sample_rate, stack_rate;
    uint64_t seed;
    bool has_xsave;
};

/* Offsets in the image. Each function takes an object in rdi, and keeps every general and vector
 * register, though not the flags. */
struct objects_entries {
    /* While one Ractor runs, its lock makes these exclusive, and they run on the gate's stack. */
    uint32_t birth_2_5, birth_3_0, birth_3_2; /* each from that version on */
    uint32_t sampled_birth;
    /* With several. */
    uint32_t parallel_birth;
    /* Under the VM's lock. */
    uint32_t free, sampled_free, undone_move;
};

/* The start of the image. The profiler fills in `config`. */
struct objects_head {
    union {
        struct objects_config config;
        uint8_t config_room[OBJECTS_CONFIG_BYTES];
    };
    struct objects_entries entries;
};

_Static_assert(sizeof(struct objects_config) <= OBJECTS_CONFIG_BYTES, "config");

extern const uint8_t agent_objects_image[], agent_objects_image_end[];

#define GATE_REGIONS 64
#define GATE_VERSIONS 2048
#define GATE_HINTS 256
#define GATE_SPARE_CACHE 1024
#define GATE_VECTOR_BYTES 2752 /* what xsave writes, up to AVX-512 */
#define GATE_STACK_BYTES 0x40000

/* A site or frame that the reader knows. Its id is its place in the cache. */
struct cache_entry {
    uint64_t pc, iseq, tag;
    uint32_t stamp;     /* the versions of its iseq and class, with the marks above them */
    uint32_t countdown; /* to the next stack, above a byte that says how many it has had */
};

/* The writer's side of a lane. Zeros mean that it has no room. */
struct lane {
    _Alignas(64) uint64_t position;
    uint64_t limit;
    uint64_t *block;
    struct ring_lane *shared;
    uint64_t synced;   /* the position of the frees that the reader has been told to await */
    uint32_t gc_count; /* as last recorded */
    uint16_t epoch;    /* part of every stamp, so a new one empties the cache */
    bool has_lost;     /* a record, which may have been the birth of a class or iseq */
    bool locked;
    uint64_t random;
    int32_t births_to_skip;
    bool vectors_saved;
};

/* The agent's private memory. A forked child finds it zeroed, which switches the agent off. */
struct objects_gate {
    struct ring_header *ring; /* the switch */
    uint64_t saved_stack_pointer;
    int32_t births_to_skip; /* for the exclusive hooks, whose stubs count it down */

    struct lane lanes[RING_LANES];
    struct {
        _Alignas(64) uint64_t position; /* of the last free at addresses with this hash */
    } regions[GATE_REGIONS];
    /* Grows when a class or iseq is born at an address with this hash, so that cache entries for
     * an earlier one there stop matching. */
    uint16_t versions[GATE_VERSIONS];
    uint8_t hints[GATE_HINTS]; /* by thread: the lane that was last free for it */

    _Alignas(64) struct cache_entry main_cache[RING_ID_LIMIT];
    struct cache_entry spare_caches[RING_BIRTH_LANES - 1][GATE_SPARE_CACHE];
    _Alignas(64) uint8_t vectors[RING_BIRTH_LANES][GATE_VECTOR_BYTES];
    /* Ruby survives a stack overflow, but not one that leaves a newborn object half made. So the
     * hooks add nothing to the thread's own stack. A signal handler may run here too. */
    _Alignas(64) uint8_t stack[GATE_STACK_BYTES];
};

#endif
