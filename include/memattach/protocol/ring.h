/* The memory that the agent writes and memattach reads. See docs/internals/how-it-works.md.
 *
 * Records are 8-byte words in lanes. A lane has one writer at a time, and is a chain of blocks
 * that the writer takes from a pool and the reader gives back. A writer publishes its position
 * after each whole record, so a dying target leaves no half record, and never waits: with no spare
 * block, it counts a drop.
 *
 * While one Ractor runs, its lock orders all events, and they go to the first lane. With several,
 * allocations go to any lane that is not in use, and frees, which the VM's lock serialises, to one
 * of their own. An allocation at an address that has had a free is then preceded by a SYNC. */
#pragma once

#include "memattach/port/machine.h"

/* Added to an address, this makes it a free in any lane. */
#define RING_FREED 1
#define RING_FOLLOWED_BYTES 0x40000
#define RING_ALLOCATION_LANES 32

#ifndef __ASSEMBLER__

#include <stdint.h>

#define RING_BYTES (UINT64_C(21) << 20) /* at most */
#define RING_LEAST_BYTES (UINT64_C(2) << 20)
#define RING_BLOCK_BYTES UINT64_C(0x10000)
#define RING_BLOCK_WORDS (RING_BLOCK_BYTES / 8)
#define RING_BLOCKS (RING_BYTES / RING_BLOCK_BYTES)
#define RING_HEADER_BLOCKS 5

#define RING_FREE_LANE RING_ALLOCATION_LANES
#define RING_LANES (RING_ALLOCATION_LANES + 1)

#define RING_ID_LIMIT 0x8000 /* of definitions; each lane has ids of its own */
#define RING_RUNS 2048       /* requests and jobs at once; their ids start at 1, for all lanes */
#define RING_TEXT_LIMIT 4096
#define RING_DEPTH_LIMIT 16384
#define RING_MOST_DOUBLINGS 6
#define RING_MOST_STACK_THINNING 16
#define RING_MOST_BYTE_THINNING 8 /* less, as a line's live bytes rest on those samples alone */
#define RING_FOLLOWED_COUNTS (RING_FOLLOWED_BYTES / 2)

/* A word with its low three bits clear is an object's address: in the lane of frees a free, and
 * elsewhere an allocation, with the id of its site above the address. */
#define RING_ADDRESS_BITS ADDRESS_BITS
#define RING_ADDRESS_MASK ((UINT64_C(1) << RING_ADDRESS_BITS) - 1)
#define RING_KIND_MASK 7
/* Any other word is one of these in its low byte, with a payload above. */
#define RING_PAYLOAD_SHIFT 8

enum ring_record {
    RING_LINK = 0x07,      /* the lane goes on in this block, at the next multiple of its size */
    RING_SYNC = 0x0f,      /* first read the frees up to this position */
    RING_GC = 0x17,        /* this many GCs have started */
    RING_COUNTER = 0x1f,   /* the VM's own count of allocations, in case the process dies */
    RING_DEFINE = 0x27,    /* this many words follow: a ring_definition, then its texts */
    RING_STACK = 0x2f,     /* a stack starts, which stands for this many objects */
    RING_FRAME = 0x37,     /* its next frame outwards has this id */
    RING_STACK_END = 0x3f, /* the stack is complete, and belongs to the object at this address */
    RING_MOVE = 0x47, /* from this address to the next word, which has the slot size above it */
    RING_UNDONE_MOVE = 0x4f,  /* this address holds nothing now */
    RING_MOVE_COUNTER = 0x57, /* the VM's own count of moves, as of the RING_COUNTER before */
    RING_CONTEXT =
        0x5f, /* the lane's allocations from here on belong to this run, or with 0 to none */
    /* This object has memory in the transient heap, and the next word is the bytes that this sample
     * stands for. */
    RING_TRANSIENT = 0x67,
    RING_WEIGHT = 0x6f, /* each of the lane's samples from here on stands for this many objects */
};

/* Added to the address of a RING_STACK_END if the outermost frames are missing. */
#define RING_STACK_IS_CUT 1

enum ring_definition_flag {
    RING_IS_FRAME = 1,
    RING_IS_C_METHOD = 2,
    RING_IS_ANONYMOUS = 4, /* the name is that of the nearest named superclass */
    RING_IS_SINGLETON = 8, /* the method's owner is the singleton class of the named one */
    /* A run, with an enum run_kind for its type. A definition that is neither this nor a frame is a
     * site. */
    RING_IS_RUN = 16,
};

enum run_kind {
    RUN_REQUEST, /* its label is the method, a space and the path */
    RUN_ACTION,  /* the same run has reached the Rails controller and action that are its texts */
    RUN_JOB,     /* of this class */
    RUN_TASK,    /* its label is the 8 bytes of a Rake::Task's address */
    RUN_RESUMED_TASK, /* the same, after a job that ran within it */
    RUN_UNROUTED,     /* the same request has ended, and has reached no action */
};

enum ring_text {
    RING_FILE,
    RING_CLASS, /* for a frame, the owner of its method */
    RING_LABEL,
    RING_TEXTS,
};

/* What an id means from here on, as a site, frame or run: defining one leaves the other two as
 * they are. Its texts follow it. */
struct ring_definition {
    uint32_t line;
    uint16_t id, flags;
    uint16_t type; /* with the kind of an imemo */
    uint16_t slot_size;
    uint16_t lengths[RING_TEXTS], unused[3];
};

/* What a lane's writer publishes, on a cache line of its own. */
struct ring_lane {
    _Alignas(64) uint64_t position; /* in bytes, ever growing */
    uint64_t first_block;
    uint64_t dropped;
};

#define RING_INQUIRY_VERSION 1

/* With this, a memattach that takes a snapshot asks the attached one for the objects' allocation
 * sites. It writes its part while the process is stopped, and the reader halts at those positions
 * until it has answered.
 */
struct ring_inquiry {
    uint64_t positions[RING_LANES];
    uint64_t asked; /* any new number */
    uint64_t taken; /* that number, once the answer is no longer needed */

    /* The attached memattach's part. */
    uint64_t answered; /* that number */
    uint32_t version;
    int32_t answer;       /* its descriptor of a memfd, or -1 */
    uint64_t sample_rate; /* 0 from an older release */
};

struct ring_header {
    uint64_t reserved[8]; /* struct shared_header */
    _Alignas(64) int64_t spare_blocks;
    uint64_t spare[(RING_BLOCKS + 63) / 64]; /* one bit a block; the lowest is taken first */
    uint32_t gap_doublings;                  /* the reader asks for fewer samples with this */
    struct ring_lane lanes[RING_LANES];
    /* With --sample: how many sampled objects may be live at addresses with this hash.
     * The agent adds, the reader subtracts, and a free that finds 0 is not recorded. */
    uint16_t followed[RING_FOLLOWED_COUNTS];
    struct ring_inquiry inquiry;
};

_Static_assert(sizeof(struct ring_header) <= RING_HEADER_BLOCKS * RING_BLOCK_BYTES, "header");

static inline uint64_t ring_followed_index(uint64_t object)
{
    return (object >> 5) % RING_FOLLOWED_COUNTS;
}

static inline uint16_t *ring_followed(struct ring_header *ring, uint64_t object)
{
    return &ring->followed[ring_followed_index(object)];
}

/* A mean gap between samples, as wide as the reader wants it now. `ring` may be null. */
static inline uint32_t ring_widen(const struct ring_header *ring, uint32_t gap)
{
    uint32_t doublings = ring ? __atomic_load_n(&ring->gap_doublings, __ATOMIC_RELAXED) : 0;
    return doublings <= RING_MOST_DOUBLINGS ? gap << doublings : gap;
}

/* The same as a factor, for the stacks and bytes of an exact profile, which stays more precise. */
static inline uint32_t ring_thinning(const struct ring_header *ring, uint32_t most)
{
    uint32_t factor = ring_widen(ring, 1);
    return factor < most ? factor : most;
}

static inline uint64_t *ring_block(struct ring_header *ring, uint64_t block)
{
    return (uint64_t *)ring + block * RING_BLOCK_WORDS;
}

#endif
