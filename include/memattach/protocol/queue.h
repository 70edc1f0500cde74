/* The queue of malloc's events, in the memory that is shared with memattach.
 *
 * Any thread may free what another has allocated, so there is one queue for all, and its order is
 * that of the events: a free is recorded before its call, and an allocation after. A writer takes
 * space by advancing `head`, and commits a record by writing its first word, which is never 0,
 * last. The reader zeroes what it has read. With no space, the writer counts a drop and goes on. */
#pragma once

#include "memattach/protocol/ring.h"

/* Each bit of the agent's own summary stands for one word of these counts. */
#define QUEUE_SAMPLED_WORDS 0x8000
#define QUEUE_SAMPLED_COUNTS (8 * QUEUE_SAMPLED_WORDS)
/* A word has the counts of eight neighbours, which malloc aligns to 16 bytes. So the blocks that a
 * process is busy with need few cache lines of the summary. */
#define QUEUE_SAMPLED_SHIFT 7

#define LARGE_BLOCK_BYTES 0x10000 /* every such block is due for a sample */

#ifndef __ASSEMBLER__

#define LEAST_GAP 256
#define MOST_GAP (LARGE_BLOCK_BYTES / 2)
#define BYTES_PER_GAP_BYTE 512

/* The mean gap between two sampled bytes grows with the bytes so far. So a short profile is as
 * precise as a long one, and a long one takes few samples a second. */
static inline uint32_t sample_gap_after(uint64_t bytes)
{
    uint64_t gap = bytes / BYTES_PER_GAP_BYTE;
    return (uint32_t)(gap < LEAST_GAP ? LEAST_GAP : gap > MOST_GAP ? MOST_GAP : gap);
}

#include <stdbool.h>

/* The queue's capacity is a power of two between these. */
#define QUEUE_LEAST_WORDS (UINT64_C(1) << 16)
#define QUEUE_WORDS (UINT64_C(1) << 21)
#define QUEUE_WORDS_FOR_SAMPLES (UINT64_C(1) << 17)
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
    /* The next block at this address is a sample of Ruby's own; then a queue_sample. */
    QUEUE_SAMPLE,
    QUEUE_SAMPLE_FREE, /* of this address, which may be a sample's; then a position, as below */
};

#define QUEUE_CANDIDATES 28

/* Nothing tells malloc which object a block is for. But whoever stores the block in that object
 * has its address in a register or on the stack, so the reader gets the words that could be it. */
struct queue_sample {
    uint64_t position;   /* of the ring's first lane, which orders the block among the objects */
    uint64_t bytes;      /* that the block stands for */
    uint64_t caller, pc; /* in C and in Ruby; the reader only compares them */
    uint8_t is_estimate;
    uint8_t is_evacuated; /* from the transient heap, so it was asked for at some earlier line */
    uint16_t run;         /* its id, or 0 */
    uint8_t is_transient; /* in that heap, so the address is its owner's, and no free follows */
    uint8_t unused[3];
    uint64_t candidates[QUEUE_CANDIDATES]; /* the nearest first, up to a 0 */
};

#define QUEUE_SAMPLE_WORDS (1 + sizeof(struct queue_sample) / 8)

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
    /* How many samples may be live at addresses with this hash. The agent adds, the reader
     * subtracts, and a count that has reached UINT8_MAX stays there. */
    _Alignas(4096) uint8_t sampled[QUEUE_SAMPLED_COUNTS];
    uint64_t words[QUEUE_WORDS + QUEUE_LONGEST_RECORD];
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

static inline uint64_t queue_sampled_word(uint64_t address)
{
    return (address >> QUEUE_SAMPLED_SHIFT) % QUEUE_SAMPLED_WORDS;
}

static inline uint8_t *queue_sampled(struct queue *queue, uint64_t address)
{
    return &queue->sampled[(address >> (QUEUE_SAMPLED_SHIFT - 3)) % QUEUE_SAMPLED_COUNTS];
}

/* Adds 1 or -1. */
static inline void queue_count_sample(struct queue *queue, uint64_t address, int step)
{
    uint8_t *count = queue_sampled(queue, address), old = __atomic_load_n(count, __ATOMIC_RELAXED);
    while (old < UINT8_MAX && old + step >= 0 &&
           !__atomic_compare_exchange_n(count, &old, (uint8_t)(old + step), true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
}

#endif
