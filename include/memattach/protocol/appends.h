/* The part of the agent that tells who adds to a String, Array or Hash, or maps memory: what it and
 * memattach agree on. memattach arms a slot, and the next such call leaves its frames there. */
#pragma once

#define APPEND_SLOT_BITS 8
#define APPEND_HASH_FACTOR 0x2c1b3c6d /* fits an instruction's signed 32 bits */
#define APPEND_HASH_SHIFT 24

#ifndef __ASSEMBLER__

#include "memattach/protocol/queue.h"

#define APPEND_OBJECT_SLOTS (1 << APPEND_SLOT_BITS)
#define APPEND_MAPPING_SLOT APPEND_OBJECT_SLOTS
#define APPEND_SLOTS (APPEND_OBJECT_SLOTS + 1)
#define APPEND_ANY_MAPPING 1 /* in place of an object */
#define APPEND_FRAMES 62

static inline uint32_t append_slot_of(uint64_t object)
{
    return (uint32_t)object * APPEND_HASH_FACTOR >> APPEND_HASH_SHIFT;
}

_Static_assert(APPEND_HASH_SHIFT + APPEND_SLOT_BITS == 32, "append_slot_of");

struct append_record {
    uint64_t calls_to_skip; /* so that a sample is not always the first of a burst */
    uint64_t object;        /* written last; 0 while the record is empty */
    uint64_t bytes;         /* of a mapping */
    uint64_t count;
    struct queue_frame frames[APPEND_FRAMES]; /* of Ruby code, innermost first */
};

struct appends_shared {
    uint64_t armed[APPEND_SLOTS]; /* the object that a slot waits for, or 0 */
    struct append_record records[APPEND_SLOTS];
};

struct appends_head {
    struct appends_config {
        uint64_t shared; /* first, for the assembly */
        /* The code of libc and of the allocator, whose mappings are other parts of RSS. */
        struct {
            uint64_t start, end;
        } libraries[2];
    } config;
    uint32_t wrap_append, wrap_mmap; /* offsets in the image */
};

_Static_assert(sizeof(struct appends_config) == 40, "appends.S");

#endif
