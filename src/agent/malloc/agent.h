/* Records calls of malloc and free in the queue. This runs on any thread, with or without the GVL,
 * inside the GC and in signal handlers, so it never waits and makes no system call. */
#pragma once

#include "../objects/agent.h"
#include "memattach/protocol/malloc.h"

extern const struct malloc_config malloc_config;
extern struct malloc_state malloc_state;

/* Null while recording is off, as in a forked child. */
INLINE struct queue *open_queue(void)
{
    bool is_on = __atomic_load_n(&state.ring, __ATOMIC_RELAXED);
    return is_on ? (struct queue *)(uintptr_t)malloc_config.queue : NULL;
}

INLINE bool has_space(const struct queue *queue, uint64_t head, uint64_t words)
{
    return head + words <= __atomic_load_n(&queue->limit, __ATOMIC_ACQUIRE);
}

/* False if another thread has moved the head first. `head` is then updated. */
INLINE bool move_head(struct queue *queue, uint64_t *head, uint64_t words)
{
    return __atomic_compare_exchange_n(&queue->head, head, *head + words, true, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

INLINE uint64_t *record_at(struct queue *queue, uint64_t head, uint64_t words)
{
    uint64_t *space = &queue->words[head & malloc_config.word_mask];
    /* A read fault maps many pages at once, and a write fault only one. */
    (void)*(volatile uint64_t *)(space + words - 1);
    prefetch_for_write(&space[QUEUE_PREFETCH_WORDS]); /* the reader's core has had these lines */
    return space;
}

/* Space for a record, or null. Until commit(), the reader cannot get past it. */
INLINE uint64_t *reserve_record(struct queue *queue, uint64_t words)
{
    uint64_t head = __atomic_load_n(&queue->head, __ATOMIC_RELAXED);
    do {
        if (UNLIKELY(!has_space(queue, head, words)))
            return NULL;
    } while (UNLIKELY(!move_head(queue, &head, words)));
    return record_at(queue, head, words);
}

INLINE void count_dropped_call(struct queue *queue)
{
    __atomic_fetch_add(&queue->dropped, 1, __ATOMIC_RELAXED);
}

INLINE void commit(uint64_t *space, enum queue_record record, uint64_t payload)
{
    __atomic_store_n(space, record | payload << QUEUE_PAYLOAD_SHIFT, __ATOMIC_RELEASE);
}

INLINE void commit_block(uint64_t *space, enum queue_record record, uint64_t address, uint64_t size,
                         uint64_t site)
{
    space[1] = size | site << QUEUE_SIZE_BITS;
    commit(space, record, address);
}

INLINE bool put_short(struct queue *queue, enum queue_record record, uint64_t payload)
{
    uint64_t *space = reserve_record(queue, 1);
    if (space)
        commit(space, record, payload);
    return space;
}

/* One call of an allocating function. */
struct malloc_call {
    struct queue *queue;
    uint64_t caller, size;
    uint64_t context;
    uint64_t innermost, end; /* the thread's Ruby frames; 0 if it has none */
    enum queue_record record;
    uint64_t site; /* its id, unless the record is QUEUE_RAW_BLOCK */
    bool has_gvl, locked;
    bool is_sample;
    uint32_t sample_stack_weight; /* for a sample, whose stacks are chosen by its bytes */
};

/* A large block always gets a stack, so that sampling cannot miss most of the bytes. */
#define ALWAYS_STACKED_BYTES 0x10000

INLINE bool is_stack_due(uint64_t size)
{
    return size >= ALWAYS_STACKED_BYTES || MALLOC_LANE->allocations_to_stack <= 0;
}

/* Any thread may look, also before the cache is open. */
INLINE const struct cache_entry *find_known_site(struct key key)
{
    return find_unmarked(MALLOC_LANE, malloc_state.cache, key);
}

struct sample {
    uint64_t size;  /* of the block */
    uint64_t bytes; /* that it stands for; 0 for no sample */
    bool is_estimate, is_transient;
};

/* calls.c */

/* Returns `address`. */
uint64_t record_block_slowly(uint64_t address, uint64_t size, const uint64_t *return_slot,
                             struct queue *queue);
void record_sample(uint64_t address, uint64_t size, const uint64_t *return_slot,
                   struct queue *queue);
/* For memory that `object` takes from the transient heap. It may change any vector register. */
void record_transient_sample(uint64_t object, struct sample sample, struct queue *queue);

/* sampling.c */

/* Counts the bytes, unless a sample is due. The filters in the port's malloc.S do the same. */
INLINE bool is_sample_due(struct countdown *countdown, uint64_t size)
{
    uint32_t left = __atomic_load_n(&countdown->left, __ATOMIC_RELAXED);
    if (UNLIKELY(left <= size || size >= LARGE_BLOCK_BYTES))
        return true;
    __atomic_store_n(&countdown->left, left - (uint32_t)size, __ATOMIC_RELAXED);
    return false;
}

INLINE struct countdown *realloc_countdown(uint64_t size)
{
    uint32_t hash = (uint32_t)size * REALLOC_HASH_FACTOR;
    return &malloc_state.reallocs[hash >> (32 - REALLOC_HASH_BITS)].countdown;
}

/* For a size that is due. It starts the next countdown. */
struct sample take_sample(struct countdown *countdown, uint64_t size);
/* A run may begin with a block, and few of its objects may be sampled. Needs the GVL. */
void find_context_of_sample(void);
uint32_t sample_stack_weight(const struct malloc_call *call, struct sample sample);
/* Announces the call's block. False if there is no space. */
bool put_sample(const struct malloc_call *call, struct sample sample, uint64_t address);
void malloc_record_sampled_free(uint64_t address);

/* sites.c. Needs the lock and the GVL. Sets the call's record and site, and puts definitions and a
 * stack as needed. It leaves the record raw inside the GC, or if the queue is nearly full. */
void name_call(struct malloc_call *call);

/* leaves.c */

bool objects_may_be_moving(void);
/* PC_IS_INNERMOST if the frame's running instruction is the one at its pc; 0 if the one before. */
uint64_t innermost_flag(const struct malloc_call *call, uint64_t frame);

/* raw.c */

/* That of the innermost frame that runs Ruby code, or 0. */
uint64_t pc_of_site(const struct malloc_call *call);
/* True the first time for a Ruby line and C caller. `salt` tells apart those who ask. */
bool is_first_at_site(const struct malloc_call *call, uint64_t salt);
void put_raw_block(const struct malloc_call *call, uint64_t address);
