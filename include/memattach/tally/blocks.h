/* Adds malloc's blocks to what a tally counts. They share its sites, stacks and intervals. */
#pragma once

#include "memattach/protocol/queue.h"
#include "memattach/ruby/outside.h"
#include "memattach/tally/tally.h"

struct block_tally;

/* Looks up in the process what the agent leaves as addresses. */
struct block_namer {
    /* The texts last until the next call. */
    struct error *(*caller)(void *context, uint64_t address, const char **library,
                            const char **function);
    bool (*place)(void *context, uint64_t iseq, uint64_t pc, bool innermost,
                  struct ruby_place *place);
    void *context;
};

struct block_facts {
    uint64_t dropped;
    uint64_t implied_frees; /* an address was given out again with no free before */
};

/* Call it once for a tally, before the first write to `queue`. The tally owns `blocks`. */
MUST_CHECK struct error *block_tally_create(struct block_tally **blocks, struct tally *tally,
                                            struct queue *queue, uint64_t capacity,
                                            struct block_namer namer);

/* Adds what it has read to `bytes`. `gcs` is the VM's count, by which blocks age. */
MUST_CHECK struct error *block_tally_drain(struct block_tally *blocks, uint64_t gcs, bool last,
                                           uint64_t *bytes);
/* The two halves of a drain. Another thread may use the tally during the first. */
MUST_CHECK struct error *block_tally_set_aside(struct block_tally *blocks, struct backlog *backlog,
                                               uint64_t *bytes);
MUST_CHECK struct error *block_tally_replay(struct block_tally *blocks, uint64_t gcs,
                                            const struct backlog *backlog);
struct block_facts block_tally_facts(const struct block_tally *blocks);
