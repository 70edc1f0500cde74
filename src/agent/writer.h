/* The writer's side of ring/layout.h, for every agent whose `gate` has `lanes`. */
#pragma once

#include "memattach/agent/objects.h"

#include <stddef.h>

#pragma GCC visibility push(hidden)

#define INLINE static inline __attribute__((always_inline))
#define HOOK __attribute__((no_caller_saved_registers, hot))

/* Ruby's memory, by address. */
#define AT(type, address) (*(const type *)(uintptr_t)(address))
#define WORD(address) AT(uint64_t, address)

#define MAIN_LANE (&gate.lanes[0])
#define FREE_LANE (&gate.lanes[RING_FREE_LANE])

struct text {
    const char *bytes;
    uint64_t length;
};

/* Each agent defines these. */
uint64_t lane_number(const struct lane *lane);
uint64_t vm_allocated(void);

/* Room for `words` words, or null after noting the loss. publish() makes them a record. */
uint64_t *reserve(struct lane *lane, struct ring_header *ring, uint64_t words);
bool put_word(struct lane *lane, struct ring_header *ring, uint64_t word);
bool put_record(struct lane *lane, struct ring_header *ring, enum ring_record record,
                uint64_t payload);
/* Fills in the lengths. */
bool put_definition(struct lane *lane, struct ring_header *ring, struct ring_definition *definition,
                    const struct text *texts);
void count_drop(struct lane *lane, struct ring_header *ring);
/* At least 1, and `mean` on average. */
uint32_t random_gap(struct lane *lane, uint64_t seed, uint32_t mean);

INLINE uint64_t *next_word(const struct lane *lane, uint64_t position)
{
    return (uint64_t *)((char *)lane->block + position % RING_BLOCK_BYTES);
}

INLINE void publish(struct lane *lane, uint64_t position)
{
    lane->position = position;
    __atomic_store_n(&lane->shared->position, position, __ATOMIC_RELEASE);
}

INLINE char *copy_bytes(char *to, const char *from, uint64_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return to;
}
