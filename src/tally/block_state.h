/* The inside of a block tally. */
#pragma once

#include "block_table.h"
#include "memattach/tally/blocks.h"
#include "memattach/tally/ring/queue_reader.h"
#include "state.h"

#define RECENT_REALLOCS 64

/* For a site in blocks, and for a stack in the blocks that its samples stand for. The ages of live
 * blocks are left out. */
struct block_account {
    struct profile_counts counts;
    uint32_t peak_serial;
};

struct block_accounts VEC(struct block_account);

struct block_row_key {
    uint32_t file, library, function; /* ids in the names' `texts` */
    uint32_t line;
};

/* A block that realloc has been given, as it was then. */
struct realloc_call {
    struct block block;
    struct sample sample; /* with a weight of 0 if it has none */
    unsigned age;
};

struct block_tally {
    struct queue_reader reader;
    struct block_namer namer;
    /* Only its texts, frames and stacks are used. A stack's row is one of ours. */
    struct tally *names;

    struct block_table live;
    struct intern_table row_keys;
    struct block_accounts rows, stacks;
    struct samples samples;
    uint32_t unused_sample;               /* its index plus 1 */
    uint32_t row_of_site[QUEUE_SITE_IDS]; /* plus 1 */
    struct realloc_call reallocs[RECENT_REALLOCS];
    size_t realloc_count;

    /* What raw records have been found to mean, for a moment. */
    struct intern_table raw_keys;
    struct VEC(uint32_t) raw_values;
    struct VEC(uint32_t) raw_stack;
    double raw_since;

    uint32_t gcs, peak_serial;
    uint64_t resident_bytes, peak_bytes;
    struct block_facts facts;
};

/* A sampled stack, as ids of the names' frames. */
struct block_stack {
    const uint32_t *frames;
    size_t count;
    uint32_t weight; /* 0 if the block has none */
    bool cut;
};

/* block_names.c */
MUST_CHECK struct error *learn_block_names(struct block_tally *tally, const uint64_t *words);
MUST_CHECK struct error *find_raw_site(struct block_tally *tally, const struct queue_raw *raw,
                                       size_t frame_count, uint32_t *row,
                                       struct block_stack *stack);
void forget_raw_records(struct block_tally *tally);

/* Must come before any count changes. */
static inline void keep_block_peak(uint32_t peak_serial, struct block_account *account)
{
    struct profile_counts *counts = &account->counts;
    if (account->peak_serial != peak_serial) {
        account->peak_serial = peak_serial;
        counts->peak_live = counts->live + counts->earlier_live;
        counts->peak_bytes = counts->live_bytes + counts->earlier_bytes;
    }
}
