/* Shared by the files that follow malloc. They run on any thread, with or without the GVL, inside
 * the GC and in signal handlers, so they never wait and make no system call. */
#pragma once

#include "../objects/agent.h"
#include "memattach/agent/native.h"

extern const struct native_config native_config;
extern struct native_gate native_gate;

/* Room for a record, or null. Until commit(), the reader cannot get past it. */
INLINE uint64_t *take_room(struct queue *queue, uint64_t words)
{
    uint64_t head = __atomic_load_n(&queue->head, __ATOMIC_RELAXED);
    do {
        if (UNLIKELY(head + words > __atomic_load_n(&queue->limit, __ATOMIC_ACQUIRE)))
            return NULL;
    } while (!__atomic_compare_exchange_n(&queue->head, &head, head + words, true, __ATOMIC_ACQ_REL,
                                          __ATOMIC_RELAXED));
    uint64_t *room = &queue->words[head % QUEUE_WORDS];
    /* A read fault maps many pages at once, and a write fault only one. */
    if (UNLIKELY(head % 512 + words > 512 || head % 512 == 0))
        (void)*(volatile uint64_t *)(room + words - 1);
    __asm__("prefetchw 256(%0)" : : "r"(room)); /* the reader's core has had these lines */
    return room;
}

INLINE void commit(uint64_t *room, enum queue_record record, uint64_t payload)
{
    __atomic_store_n(room, record | payload << QUEUE_PAYLOAD_SHIFT, __ATOMIC_RELEASE);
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
};

/* sites.c: with the lock and the GVL */

/* In a print's low bits. From 1 up, they count a new site's blocks down to its second stack. */
#define PRINT_STATE UINT64_C(15)
#define PRINT_IS_PASSED PRINT_STATE

INLINE uint16_t *generation_of(uint64_t object)
{
    return &native_gate.generations[(object >> 3) % NATIVE_GENERATIONS];
}

/* It changes once the iseq's address has held another. Births that --sample skips go unnoticed, so
 * there it changes with every GC. */
INLINE uint64_t native_print(struct key key)
{
    uint64_t age = *generation_of(key.iseq) + native_gate.epoch;
    if (config.sample_rate > 1)
        age += gc_count();
    return (key.pc * 0xbf58476d1ce4e5b9 + key.iseq * 0x94d049bb133111eb + key.tag * HASH_FACTOR +
            age * 0xd6e8feb86659fd93) &
           ~PRINT_STATE;
}

/* The print may be here, or at the neighbour. */
INLINE uint64_t native_place(uint64_t print)
{
    return print >> 50;
}

#define RECENT_PRINT_BITS (~(uint64_t)(QUEUE_SITE_IDS - 1))

INLINE uint64_t *recent_place(uint64_t print)
{
    return &native_gate.recent[(print >> 40) % NATIVE_RECENT];
}

_Static_assert(QUEUE_SITE_IDS == 1 << 14 && RING_ID_LIMIT == 2 * QUEUE_SITE_IDS, "native_place");

/* Whether a site with this hash has not had a stack lately. */
INLINE bool is_first_sight(uint64_t hash)
{
    hash *= HASH_FACTOR;
    uint32_t *seen = &native_gate.seen[(hash >> 48) % NATIVE_SEEN], print = (uint32_t)(hash >> 16);
    bool first = *seen != print;
    if (first)
        *seen = print;
    return first;
}

/* Sets the record and the site, and puts names and a stack as needed; or else leaves it raw. */
void name_request(struct request *request);
/* The blocks that are to pass before the next stack. */
int32_t native_stack_gap(void);

/* raw.c */
void put_raw_block(const struct request *request, uint64_t address);

/* A large block always gets a stack, so that sampling cannot miss most of the bytes. */
#define ALWAYS_STACKED_BYTES 0x10000
