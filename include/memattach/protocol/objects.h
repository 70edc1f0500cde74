/* The part of the agent that records allocations and frees: what it and memattach agree on. */
#pragma once

#include "memattach/protocol/agent.h"

#include "memattach/protocol/ring.h"

#define OBJECTS_CONFIG_BYTES 384
#define LANE_STACK_BYTES 0x10000
#define STATE_STACK_BYTES (RING_ALLOCATION_LANES * LANE_STACK_BYTES)

/* The cache's keys and entries, for C and assembly alike. */
#define PC_IS_INNERMOST 1
#define IMEMO_KIND_BITS 0xf000
#define TAG_SLOT_SHIFT ADDRESS_BITS
#define TAG_TYPE_SHIFT 59
#define TAG_PHASE_MASK 7
#define HASH_FACTOR 0x9e3779b97f4a7c15
#define CACHE_ENTRY_BYTES 32

/* Offsets for assembly. They are checked against the structures below. */
#define AT_CONTEXT 8
#define AT_FRAME_SIZE 16
#define AT_ENTRY_PC 0
#define AT_ENTRY_ISEQ 8
#define AT_ENTRY_TAG 16
#define AT_ENTRY_MARKS 24
#define AT_SAVED_STACK_POINTER 8
#define AT_FOLLOWED 16
#define AT_MALLOC_COUNTDOWN 28
#define AT_CURSOR 128
#define AT_LIMIT 136
#define AT_SHARED 144
#define AT_CACHE 152
#define AT_CACHE_MASK 160
#define AT_ALLOCATIONS_TO_STACK 164
#define AT_FREE_LIMIT 168
#define AT_VM_STACK 176
#define AT_BASE_ISEQ_AT 184
#define AT_BASE_ISEQ 192
#define AT_PHASE 200
#define AT_SYNCED 208
#define AT_ALLOCATIONS_TO_SKIP 228
#define AT_OWNER 232
#define AT_LOCKED 240
#define AT_THREAD_STACK 264
#define AT_HINTS 8832
#define AT_REGIONS 9088
#define AT_STACK 13184
#define AT_RING_DROPPED 144 /* of the first lane, in the ring */
#define LANE_SHIFT 8
#define STATE_REGIONS 64

/* Assembly cannot read ruby_abi.h, so these too are checked below. */
#define ABI_CONTEXT_STACK_WORDS 8
#define ABI_CONTEXT_FRAME 16
#define ABI_FRAME_ISEQ 16
#define ABI_OBJECT_CLASS 8
#define ABI_HEAP_PAGE_MASK 0xffff
#define ABI_TYPE_IMEMO 0x1a
#define ABI_TYPE_MOVED 0x1e

#ifndef __ASSEMBLER__

#include "memattach/protocol/ruby_abi.h"
#include "memattach/protocol/ruby_addresses.h"
#include "memattach/protocol/seen_sites.h"

#include <stddef.h>

/* The files of the methods that Ruby itself has written in Ruby. Their lines are no sites. */
#define BUILT_IN_FILE_PREFIX "<internal:"

struct objects_config {
    uint64_t busy_mark; /* first, for the assembly */
    struct ruby_addresses at;
    struct ruby_layout layout;
    uint32_t sample_rate, stack_rate;
    uint64_t seed;
    uint8_t vector_mode;
    bool follows_pace;    /* the ring's `gap_doublings` applies to objects too, */
    bool thins_stacks;    /* or to their stacks */
    bool counts_followed; /* see the ring's `followed` */
    uint8_t page_freelist,
        page_free_slots; /* offsets in a heap page; 0 unless refills are hooked */
};

/* Code to be copied into a stub, as offsets in the image. It leaves a gap from `done` to `rare` for
 * what the stub does next. Which registers it takes and changes is the port's affair. */
struct objects_template {
    uint32_t start, done, rare, end;
};

struct objects_entries {
    /* While one Ractor runs, and its lock makes them exclusive. The first is for a Ruby whose
     * execution context is a global variable, and the third for one whose slots vary in size. */
    struct objects_template allocation_global_context, allocation_one_size, allocation_any_size;
    struct objects_template sampled_allocation, refill, free, sampled_free;
    /* Once several run, this takes a lane and its stack for an allocation. In its gap, the stub
     * calls one of the three functions that follow. */
    struct objects_template hold_lane;
    uint32_t parallel_allocation_one_size, parallel_allocation_any_size;
    uint32_t parallel_sampled_allocation;
    /* HOOK functions, each of which takes an object. */
    uint32_t parallel_free, undone_move;
    uint32_t thread_start, thread_end; /* the first takes an address on the stack instead */
    uint32_t transient_allocation;     /* it takes a size too */
};

/* The start of the image. memattach fills in `config`. */
struct objects_head {
    union {
        struct objects_config config;
        uint8_t config_space[OBJECTS_CONFIG_BYTES];
    };
    struct objects_entries entries;
};

_Static_assert(sizeof(struct objects_config) <= OBJECTS_CONFIG_BYTES, "config");

/* It has the parts "objects", "malloc", "context", "calls" and "requests". */
extern const struct agent_image agent_probes_image;

/* Sampling at refills takes at most one object of a page, so its rate must be above their slots. */
#define LEAST_REFILL_RATE 4096

/* One more lane has the site cache of malloc's hook, whose records go to the queue. */
#define STATE_MALLOC_LANE RING_LANES
#define STATE_LANES (RING_LANES + 1)
#define STATE_EVICTED_BITS 12
#define STATE_WATCHED_BITS 0x40000
#define STATE_ISEQ_FINGERPRINTS 0x4000
#define STATE_HINTS 256
#define STATE_SAMPLED_PAGE_BITS 12
#define STATE_SAMPLES_IN_PAGE 4
#define STATE_SPARE_CACHE 1024
#define STATE_CACHE_ENTRIES (RING_ID_LIMIT + (RING_ALLOCATION_LANES - 1) * STATE_SPARE_CACHE)

/* A site or frame that the reader knows. Its id is its index in the cache. */
struct cache_entry {
    uint64_t pc;   /* 0 if the entry is empty */
    uint64_t iseq; /* plus 1 if it has marks, so that the fast hooks do not find it */
    uint64_t tag;
    uint8_t marks;
    bool is_old;       /* it names only what a minor GC cannot free */
    uint16_t gc_count; /* when it was made; of major GCs alone if it is old */
    /* While it is a new site: the stacks that it has had, and the allocations before its next. */
    uint8_t stacks, allocations_to_stack;
};

/* The writer's side of a lane. Zeros mean that it has no block. */
struct lane {
    _Alignas(64) uint64_t *cursor;
    uint64_t *limit;
    struct ring_lane *shared;
    struct cache_entry *cache;
    uint32_t cache_mask;          /* for the byte offset of an entry; it grows */
    int32_t allocations_to_stack; /* until the next sampled stack */
    uint64_t *free_limit;         /* for the free template: `limit`, or less */
    /* The templates leave an allocation to C unless it is on this VM stack, and within the frame of
     * a request or job: that has its iseq at `base_iseq_at`. They add `phase` to the tag. */
    uint64_t vm_stack, base_iseq_at, base_iseq, phase;
    uint64_t synced;         /* the position of the frees that the reader has been told to await */
    uint64_t block_position; /* in the lane, of the start of the cursor's block */
    uint32_t gc_count;       /* as last recorded */
    int32_t allocations_to_skip; /* with --sample */
    uint64_t owner;              /* the thread that keeps it locked permanently, or 0 */
    bool locked;

    bool has_lost; /* dropped a record, perhaps the allocation of a class or iseq */
    bool vectors_saved;
    uint32_t capacity_misses; /* of keys that the cache had evicted, */
    uint64_t misses_since;    /* since this position */
    uint64_t random;
    uint64_t thread_stack;            /* its holder's stack pointer */
    uint16_t *iseq_fingerprints;      /* by id; quicker to search than the entries */
    uint32_t weight, recorded_weight; /* of its next sample, and in its last RING_WEIGHT */
    uint32_t stack_weight;            /* of its next sampled stack */
    uint16_t cache_capacity;
    uint16_t context;                    /* the id in its last RING_CONTEXT */
    uint16_t major_gcs, major_gcs_since; /* as last seen, and the count of all GCs then */
    _Alignas(64) uint8_t padding[64];    /* to a power of two */
};

/* The lengths of the loops whose phases are told apart, and their sum. */
#define REFILL_PERIODS(X) X(2) X(3) X(4) X(5) X(6) X(11) X(13) X(14) X(18) X(20) X(48)
#define PLUS_PERIOD(period) +(period) // NOLINT(bugprone-macro-parentheses): a term of the sum
#define REFILL_PHASES (0 REFILL_PERIODS(PLUS_PERIOD))

/* The allocations of one size of slots, as of its last refill. */
struct refill_pool {
    uint64_t count;    /* the VM's, if it has one */
    uint64_t position; /* of the page's first object */
    uint32_t offered, gc_count;
    int64_t samples, credit; /* so far, and the allocations that none of them stands for yet */
    /* In parts of a sample: the next one's distance from the middle of its gap, and see
     * lack_of_phase(). */
    int32_t jitter, usual_lack;
    /* Of samples, for each phase of each period. */
    int16_t lacks[REFILL_PHASES];
};

/* A stream of bytes is cut into gaps, and each gap has one sampled byte at a random place. */
struct countdown {
    uint32_t left;      /* until that byte; 0 before the first gap */
    uint32_t gap, rest; /* the length of its gap, and of what follows it there */
};

/* The agent's private memory. A forked child finds it zeroed, which switches the agent off. */
struct objects_state {
    struct ring_header *ring; /* null while recording is off */
    uint64_t saved_stack_pointer;
    uint16_t *followed;          /* the ring's counts, once an object has been sampled */
    int32_t allocations_to_skip; /* for the exclusive stubs, which count it down */
    /* For ../agent/malloc, whose filters then touch no cache line of their own. */
    struct countdown malloc_countdown, transient_countdown;
    uint64_t sampled_bytes;
    /* Saved registers. Frees have their own, as a read barrier can free within an allocation. */
    _Alignas(64) uint64_t allocation_registers[6];
    uint64_t free_registers[2];

    struct lane lanes[STATE_LANES];
    uint8_t hints[STATE_HINTS]; /* by thread: the lane that was last free for it */
    struct {
        _Alignas(64) uint64_t position; /* of the last free at addresses with this hash */
    } regions[STATE_REGIONS];
    /* Ruby survives a stack overflow, but not one that leaves a new object half made. So an
     * allocation adds nothing to the thread's own stack. An exclusive allocation has all of this
     * one, and a parallel allocation its lane's share. A signal handler may run here too. */
    uint8_t stack[STATE_STACK_BYTES];

    uint64_t open_caches; /* a bit for each lane that has one */
    /* By a hash of addresses: the classes that some cache may know, and for an iseq a bit for each
     * slice of a cache that may. Slices that are 64 apart share a bit. */
    uint64_t known_classes[STATE_WATCHED_BITS / 64], iseq_slices[STATE_ISEQ_FINGERPRINTS];
    uint32_t evicted_keys[1 << STATE_EVICTED_BITS]; /* fingerprints, by hash */
    struct refill_pool pools[RUBY_COUNTER_LIMIT];
    /* For refills: by a hash of their heap page, the sampled objects that may be live. Most rows
     * are empty, and a bit for each spares the cache miss. */
    uint64_t used_rows[(1 << STATE_SAMPLED_PAGE_BITS) / 64];
    uint64_t page_samples[1 << STATE_SAMPLED_PAGE_BITS][STATE_SAMPLES_IN_PAGE];
    struct seen_sites seen_sites;
    /* The first lane's, then those of the ring's other lanes. */
    _Alignas(64) struct cache_entry caches[STATE_CACHE_ENTRIES];
    _Alignas(8) uint16_t iseq_fingerprints[STATE_CACHE_ENTRIES];
    _Alignas(64) uint8_t vectors[RING_ALLOCATION_LANES][AGENT_VECTOR_BYTES];
};

#define CHECK_OFFSET(offset, type, member)                                                         \
    _Static_assert(offsetof(type, member) == (offset), #member)
CHECK_OFFSET(AT_CONTEXT, struct objects_config, at.context);
CHECK_OFFSET(AT_FRAME_SIZE, struct objects_config, at.frame_size);
CHECK_OFFSET(AT_ENTRY_PC, struct cache_entry, pc);
CHECK_OFFSET(AT_ENTRY_ISEQ, struct cache_entry, iseq);
CHECK_OFFSET(AT_ENTRY_TAG, struct cache_entry, tag);
CHECK_OFFSET(AT_ENTRY_MARKS, struct cache_entry, marks);
CHECK_OFFSET(AT_SAVED_STACK_POINTER, struct objects_state, saved_stack_pointer);
CHECK_OFFSET(AT_FOLLOWED, struct objects_state, followed);
CHECK_OFFSET(AT_MALLOC_COUNTDOWN, struct objects_state, malloc_countdown.left);
CHECK_OFFSET(AT_CURSOR, struct objects_state, lanes[0].cursor);
CHECK_OFFSET(AT_LIMIT, struct objects_state, lanes[0].limit);
CHECK_OFFSET(AT_SHARED, struct objects_state, lanes[0].shared);
CHECK_OFFSET(AT_CACHE, struct objects_state, lanes[0].cache);
CHECK_OFFSET(AT_CACHE_MASK, struct objects_state, lanes[0].cache_mask);
CHECK_OFFSET(AT_ALLOCATIONS_TO_STACK, struct objects_state, lanes[0].allocations_to_stack);
CHECK_OFFSET(AT_FREE_LIMIT, struct objects_state, lanes[0].free_limit);
CHECK_OFFSET(AT_VM_STACK, struct objects_state, lanes[0].vm_stack);
CHECK_OFFSET(AT_BASE_ISEQ_AT, struct objects_state, lanes[0].base_iseq_at);
CHECK_OFFSET(AT_BASE_ISEQ, struct objects_state, lanes[0].base_iseq);
CHECK_OFFSET(AT_PHASE, struct objects_state, lanes[0].phase);
CHECK_OFFSET(AT_SYNCED, struct objects_state, lanes[0].synced);
CHECK_OFFSET(AT_ALLOCATIONS_TO_SKIP, struct objects_state, lanes[0].allocations_to_skip);
CHECK_OFFSET(AT_OWNER, struct objects_state, lanes[0].owner);
CHECK_OFFSET(AT_LOCKED, struct objects_state, lanes[0].locked);
CHECK_OFFSET(AT_THREAD_STACK, struct objects_state, lanes[0].thread_stack);
CHECK_OFFSET(AT_RING_DROPPED, struct ring_header, lanes[0].dropped);
CHECK_OFFSET(AT_HINTS, struct objects_state, hints);
CHECK_OFFSET(AT_REGIONS, struct objects_state, regions);
CHECK_OFFSET(AT_STACK, struct objects_state, stack);
_Static_assert(sizeof(struct cache_entry) == CACHE_ENTRY_BYTES, "entry");
_Static_assert(sizeof(struct lane) == 1 << LANE_SHIFT, "lane");

#define CHECK_ABI(name) _Static_assert(ABI_##name == (name), #name)
CHECK_ABI(CONTEXT_STACK_WORDS);
CHECK_ABI(CONTEXT_FRAME);
CHECK_ABI(FRAME_ISEQ);
CHECK_ABI(OBJECT_CLASS);
CHECK_ABI(HEAP_PAGE_MASK);
CHECK_ABI(TYPE_IMEMO);
CHECK_ABI(TYPE_MOVED);
_Static_assert(CONTEXT_STACK == 0 && FRAME_PC == 0, "assembly gives these no offset");

#endif
