/* The queue of malloc's events, in the memory that is shared with memattach.
 *
 * Any thread may free what another has allocated, so there is one queue for all, and its order is
 * that of the events: a free is recorded before its call, and an allocation after. A writer takes
 * space by advancing `head`, and commits a record by writing its first word, which is never 0,
 * last. The reader zeroes what it has read. With no space, the writer counts a drop and goes on. */
#pragma once

#include "memattach/protocol/ring.h"

/* The queue's capacity is a power of two between these. */
#define QUEUE_LEAST_WORDS (UINT64_C(1) << 16)
#define QUEUE_WORDS (UINT64_C(1) << 21)
/* A record that starts near the end runs on into this, and so is never in two pieces. */
#define QUEUE_LONGEST_RECORD 2048
#define QUEUE_RAW_FRAMES 256

#define QUEUE_PAYLOAD_SHIFT 4
#define QUEUE_RECORD_MASK ((1U << QUEUE_PAYLOAD_SHIFT) - 1)
/* The second word of an allocation has its size, and above that a site's id or a count. */
#define QUEUE_SIZE_BITS 48

enum queue_record {
    QUEUE_FREE = 1,       /* of this address */
    QUEUE_REALLOC,        /* the same, unless a QUEUE_REALLOC_FAILED comes for it */
    QUEUE_REALLOC_FAILED, /* realloc failed */
    QUEUE_BLOCK,          /* at this address; then its size and site */
    QUEUE_STACKED_BLOCK,  /* the same, and the last stack is its own */
    QUEUE_CUT_BLOCK,      /* the same, but the stack lacks its outer frames */
    QUEUE_RAW_BLOCK,      /* at this address; then its size and count of frames, and a queue_raw */
    QUEUE_DEFINE, /* this many words follow: a site's caller, a ring_definition and its texts */
    QUEUE_STACK,  /* a stack starts, which stands for this many blocks */
    QUEUE_FRAME,  /* its next frame outwards has this id */
};

/* A block from a thread that may not ask Ruby for names. The reader looks them up. */
struct queue_raw {
    uint64_t caller;
    uint32_t weight; /* 0 if the frames are only enough to find the site */
    uint32_t cut;
    struct queue_frame {
        uint64_t pc, iseq;
    } frames[];
};

/* The length of a whole QUEUE_RAW_BLOCK. */
static inline uint64_t queue_raw_words(uint64_t frames)
{
    return 2 + (sizeof(struct queue_raw) + frames * sizeof(struct queue_frame)) / 8;
}

/* To find who called a helper such as ruby_xmalloc, the agent steps over its frame. An unwind rule
 * is a return address in the helper, and above that the size of its frame in words. */
#define QUEUE_RULE_HOMES 256
#define QUEUE_RULE_LIMIT 128
#define QUEUE_RULES (QUEUE_RULE_HOMES + QUEUE_RULE_LIMIT) /* so a search never wraps around */

struct queue {
    _Alignas(64) uint64_t head; /* in words, ever growing */
    uint64_t dropped;
    _Alignas(64) uint64_t limit;              /* that `head` may not pass */
    _Alignas(64) uint64_t rules[QUEUE_RULES]; /* a hash table */
    _Alignas(4096) uint64_t words[QUEUE_WORDS + QUEUE_LONGEST_RECORD];
};

static inline uint64_t queue_bytes(uint64_t capacity)
{
    return sizeof(struct queue) - (QUEUE_WORDS - capacity) * sizeof(uint64_t);
}

/* Where the search for a rule starts. */
static inline uint64_t queue_rule_home(uint64_t return_address)
{
    return (return_address ^ return_address >> 8) % QUEUE_RULE_HOMES;
}
