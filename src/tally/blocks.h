/* What a tally has for malloc's blocks alone: the queue's reader and the live blocks. */
#pragma once

#include "block_table.h"
#include "memattach/tally/blocks.h"
#include "memattach/tally/ring/queue_reader.h"

#define RECENT_REALLOCS 64

/* A block that realloc was given counts as freed, but keeps its sample in case the call fails. */
struct realloc_call {
    uint64_t address;
    struct freeing freeing; /* its entry is empty if the block is older than the attach */
};

struct block_tally {
    struct tally *tally;
    struct queue_reader reader;
    struct block_namer namer;
    bool is_exact;
    struct block_table live;
    struct realloc_call reallocs[RECENT_REALLOCS];
    size_t realloc_count;
    uint32_t gcs;
    uint64_t implied_frees;
    uint64_t older_frees; /* of blocks from before the attach */

    /* A short-lived cache from the addresses in raw records to frames and rows. */
    struct intern_table raw_keys;
    struct VEC(uint32_t) raw_values;
    double raw_since;
    struct sampled_stack raw_stack;
};

void block_tally_destroy(struct block_tally *blocks);
void start_block_drain(struct block_tally *blocks);
MUST_CHECK struct error *count_queue_records(struct block_tally *blocks, const uint64_t *words,
                                             size_t count);

/* block_sites.c */

/* `key` has the Ruby file and line. */
MUST_CHECK struct error *find_block_row(struct block_tally *blocks, struct row_key key,
                                        uint64_t caller, uint32_t *row);
/* Leaves the record's stack in `raw_stack`. */
MUST_CHECK struct error *find_raw_row(struct block_tally *blocks, const struct queue_raw *raw,
                                      size_t frame_count, uint32_t *row);
void clear_raw_cache(struct block_tally *blocks);
