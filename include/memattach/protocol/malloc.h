/* The part of the agent that records calls of malloc and free: what it and memattach agree on. */
#pragma once

#include "memattach/protocol/objects.h"
#include "memattach/protocol/queue.h"

#define MALLOC_CONFIG_BYTES 512

/* Offsets for assembly, in the configuration. They are checked below. */
#define AT_REAL_MALLOC 0
#define AT_REAL_MEMALIGN 8
#define AT_MALLOC_QUEUE 16
#define AT_MALLOC_WORD_MASK 24
#define NEW_FRAME_WORDS 6 /* of the wrappers of `new`, with the return address */

/* The same for the queue. */
#define AT_QUEUE_HEAD 0
#define AT_QUEUE_DROPPED 8
#define AT_QUEUE_LIMIT 64
#define AT_QUEUE_WORDS (4096 + QUEUE_SAMPLED_COUNTS)
#define QUEUE_PREFETCH_WORDS 32
#define FREE_RECORD 1
#define FREE_ADDRESS_FACTOR 16

/* A block that grows passes through several sizes, of which only the last stays live. In one stream
 * of bytes, chance would decide how many samples that one gets. So realloc has a countdown for each
 * hash of the size. */
#define REALLOC_HASH_FACTOR 0x13c6ef37 /* the golden ratio, for multiples of 8 */
#define REALLOC_HASH_BITS 4
#define REALLOC_COUNTDOWN_SHIFT 4
#define AT_REALLOC_COUNTDOWNS (QUEUE_SAMPLED_WORDS / 8) /* in the state */

#ifndef __ASSEMBLER__

#include "memattach/protocol/ruby_addresses.h"

#define MALLOC_ALLOCATING_FUNCTIONS 10

/* An allocator function's signature, which decides its wrapper. */
enum shape {
    SHAPE_MALLOC,
    SHAPE_CALLOC,
    SHAPE_REALLOC,
    SHAPE_MEMALIGN,
    SHAPE_POSIX_MEMALIGN,
    SHAPE_FREE,
    SHAPE_NEW,
    SHAPE_ALIGNED_NEW,
    SHAPES
};

struct malloc_config {
    uint64_t malloc, memalign; /* for the wrappers of `new` */
    uint64_t queue;
    uint64_t word_mask; /* the queue's capacity, less 1 */
    bool enabled, sees_threads_end;
    bool is_exact;                 /* every block is recorded, and not only samples of Ruby's */
    bool has_lines;                /* or else the site cache is not kept valid, and so not used */
    bool is_coarse;                /* few samples, and none of them tells its owner */
    uint64_t ruby_start, ruby_end; /* a call from here is one of Ruby's own */
    uint64_t transient_heap;       /* Ruby's struct of that name, or 0 */
    struct ruby_threads threads;
    /* The allocator's own functions. A call from one is part of a call that is already counted. */
    struct {
        uint64_t start, end;
    } allocating[MALLOC_ALLOCATING_FUNCTIONS];
    struct ruby_instructions instructions;
};

/* memattach fills in `config`. */
struct malloc_head {
    union {
        struct malloc_config config;
        uint8_t config_space[MALLOC_CONFIG_BYTES];
    };
    /* Offsets in the image. */
    uint32_t wrappers[SHAPES];
    uint32_t new_returns[2];
    /* Unless `is_exact`: the wrapper of free, and by shape the code that comes before a wrapper and
     * lets most calls pass. Only these shapes are hooked then, and the others' filters are zeros.
     */
    uint32_t sampling_free;
    struct objects_template filters[SHAPE_FREE + 1];
};

/* The table of live threads. A thread that has ended keeps a pointer to its execution context,
 * which the GC may free while the thread still runs destructors and calls malloc. So only a thread
 * in this table may read its context. Its entry is its thread pointer, in the bucket of
 * malloc_thread_home(). */
#define MALLOC_THREADS 8192
#define MALLOC_THREAD_BUCKET 8
/* A flag in an entry. An M:N thread runs on a coroutine's stack. On its own stack, the native
 * thread runs the scheduler, with the context of some thread that may have ended elsewhere. */
#define THREAD_ONLY_IN_COROUTINE UINT64_C(1)
#define OWN_STACK_DEPTH 0x100000 /* the scheduler and the start of a thread are well within it */

static inline uint64_t malloc_thread_home(uint64_t thread)
{
    return thread * HASH_FACTOR >> 51;
}

_Static_assert(MALLOC_THREADS == 1 << (64 - 51), "malloc_thread_home");

/* The entry of a thread that runs Ruby code with its stack at `stack_address`. */
static inline uint64_t malloc_thread_entry(uint64_t thread, uint64_t stack_address,
                                           bool has_mn_threads)
{
    bool may_be_coroutine = has_mn_threads && thread - stack_address >= OWN_STACK_DEPTH;
    return may_be_coroutine ? thread | THREAD_ONLY_IN_COROUTINE : thread;
}

#define RECENT_SAMPLE_BITS 6

struct malloc_state {
    /* Which words of the queue's `sampled` may not be 0. Every free looks here first, because this
     * is small enough to stay in the CPU's caches. It comes first for the assembly. */
    uint64_t sampled_summary[QUEUE_SAMPLED_WORDS / 64];
    struct {
        _Alignas(1 << REALLOC_COUNTDOWN_SHIFT) struct countdown countdown;
    } reallocs[1 << REALLOC_HASH_BITS];
    uint64_t recent_samples[1 << RECENT_SAMPLE_BITS]; /* by hash: live ones' addresses, or 0 */
    bool locked; /* by the thread that may write to the cache */
    _Alignas(64) uint64_t threads[MALLOC_THREADS];
    /* The site cache of STATE_MALLOC_LANE. */
    _Alignas(64) struct cache_entry cache[RING_ID_LIMIT];
    uint16_t iseq_fingerprints[RING_ID_LIMIT];
};

_Static_assert(sizeof(struct malloc_config) <= MALLOC_CONFIG_BYTES, "config");
_Static_assert(FREE_RECORD == QUEUE_FREE && FREE_ADDRESS_FACTOR == 1 << QUEUE_PAYLOAD_SHIFT,
               "wrap_free");
CHECK_OFFSET(AT_QUEUE_HEAD, struct queue, head);
CHECK_OFFSET(AT_QUEUE_DROPPED, struct queue, dropped);
CHECK_OFFSET(AT_QUEUE_LIMIT, struct queue, limit);
CHECK_OFFSET(AT_QUEUE_WORDS, struct queue, words);
CHECK_OFFSET(AT_MALLOC_QUEUE, struct malloc_config, queue);
CHECK_OFFSET(AT_MALLOC_WORD_MASK, struct malloc_config, word_mask);
CHECK_OFFSET(AT_REALLOC_COUNTDOWNS, struct malloc_state, reallocs);
CHECK_OFFSET(AT_REAL_MALLOC, struct malloc_config, malloc);
CHECK_OFFSET(AT_REAL_MEMALIGN, struct malloc_config, memalign);

#endif
