/* Shared by the files that follow malloc. They run on any thread, with or without the GVL, inside
 * the GC and in signal handlers, so they never wait and make no system call. */
#pragma once

#include "../objects/agent.h"
#include "memattach/protocol/malloc.h"

extern const struct native_config native_config;
extern struct native_state native_state;

INLINE struct queue *open_queue(void)
{
    bool is_on = __atomic_load_n(&state.ring, __ATOMIC_RELAXED);
    return is_on ? (struct queue *)(uintptr_t)native_config.queue : NULL;
}

INLINE bool has_room(const struct queue *queue, uint64_t head, uint64_t words)
{
    return head + words <= __atomic_load_n(&queue->limit, __ATOMIC_ACQUIRE);
}

/* False if another has moved it first, to what `head` then is. */
INLINE bool move_head(struct queue *queue, uint64_t *head, uint64_t words)
{
    return __atomic_compare_exchange_n(&queue->head, head, *head + words, true, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

INLINE uint64_t *room_at(struct queue *queue, uint64_t head, uint64_t words)
{
    uint64_t *room = &queue->words[head & native_config.word_mask];
    /* A read fault maps many pages at once, and a write fault only one. */
    (void)*(volatile uint64_t *)(room + words - 1);
    __asm__("prefetchw %0" : : "m"(room[QUEUE_PREFETCH_WORDS])); /* the reader has had it */
    return room;
}

/* Room for a record, or null. Until commit(), the reader cannot get past it. */
INLINE uint64_t *take_room(struct queue *queue, uint64_t words)
{
    uint64_t head = __atomic_load_n(&queue->head, __ATOMIC_RELAXED);
    do {
        if (UNLIKELY(!has_room(queue, head, words)))
            return NULL;
    } while (UNLIKELY(!move_head(queue, &head, words)));
    return room_at(queue, head, words);
}

INLINE void count_dropped_call(struct queue *queue)
{
    __atomic_fetch_add(&queue->dropped, 1, __ATOMIC_RELAXED);
}

INLINE void commit(uint64_t *room, enum queue_record record, uint64_t payload)
{
    __atomic_store_n(room, record | payload << QUEUE_PAYLOAD_SHIFT, __ATOMIC_RELEASE);
}

INLINE void commit_block(uint64_t *room, enum queue_record record, uint64_t address, uint64_t size,
                         uint64_t site)
{
    room[1] = size | site << QUEUE_SIZE_BITS;
    commit(room, record, address);
}

INLINE bool put_short(struct queue *queue, enum queue_record record, uint64_t payload)
{
    uint64_t *room = take_room(queue, 1);
    if (room)
        commit(room, record, payload);
    return room;
}

/* One call of an allocating function. */
struct request {
    struct queue *queue;
    uint64_t caller, size;
    uint64_t innermost, end; /* the thread's Ruby frames; 0 if it has none */
    enum queue_record record;
    uint64_t site; /* its id, unless the record is QUEUE_RAW_BLOCK */
    bool has_gvl, locked;
};

/* requests.c. It gives the address back. */
uint64_t record_block_slowly(uint64_t address, uint64_t size, const uint64_t *return_slot,
                             struct queue *queue);

/* sites.c: with the lock and the GVL */

/* In a print's low bits. From 1 up, they count a new site's blocks down to its second stack. */
#define PRINT_STATE UINT64_C(15)
#define PRINT_IS_PASSED PRINT_STATE

INLINE uint16_t *generation_of(uint64_t object)
{
    return &native_state.generations[(object >> 3) % NATIVE_GENERATIONS];
}

/* It changes once the iseq's address has held another. Allocations that --sample skips go
 * unnoticed, so there it changes with every GC. */
INLINE uint64_t native_print(struct key key)
{
    uint64_t age = *generation_of(key.iseq) + native_state.epoch;
    if (UNLIKELY(config.sample_rate > 1))
        age += gc_count();
    uint64_t print =
        (((key.pc * HASH_FACTOR + key.iseq) * HASH_FACTOR + key.tag) * HASH_FACTOR + age);
    return print * HASH_FACTOR & ~PRINT_STATE;
}

/* The print may be here, or at the neighbour. */
INLINE uint64_t native_place(uint64_t print)
{
    return print >> 50;
}

#define RECENT_PRINT_BITS (~(uint64_t)(QUEUE_SITE_IDS - 1))

INLINE uint64_t *recent_place(uint64_t print)
{
    return &native_state.recent[(print >> 40) % NATIVE_RECENT];
}

/* QUEUE_SITE_IDS or more if it is not there. */
INLINE uint64_t recent_id(uint64_t print)
{
    return __atomic_load_n(recent_place(print), __ATOMIC_ACQUIRE) ^ (print & RECENT_PRINT_BITS);
}

_Static_assert(QUEUE_SITE_IDS == 1 << 14 && RING_ID_LIMIT == 2 * QUEUE_SITE_IDS, "native_place");

/* Whether a site with this hash has not had a stack lately. */
INLINE bool is_first_sight(uint64_t hash)
{
    return count_sighting(&native_state.seen, hash) == 0;
}

/* Sets the record and the site, and puts names and a stack as needed; or else leaves it raw. */
void name_request(struct request *request);
/* The blocks that are to pass before the next stack. */
int32_t native_stack_gap(void);

bool objects_may_be_moving(void);

/* leaves.c. Whether the frame's running instruction is that at its pc, and not the one before. */
bool runs_leaf_at_pc(const struct request *request, uint64_t frame);

/* The pc from which to name a frame. Its line is read at the pc itself only if it has the mark. */
INLINE uint64_t marked_pc(const struct request *request, uint64_t frame)
{
    return WORD(frame + FRAME_PC) | (runs_leaf_at_pc(request, frame) ? PC_IS_INNERMOST : 0);
}

/* raw.c */
void put_raw_block(const struct request *request, uint64_t address);

/* A large block always gets a stack, so that sampling cannot miss most of the bytes. */
#define ALWAYS_STACKED_BYTES 0x10000
