/* Malloc's events in, a profile out. Its memory follows the live blocks, sites and stacks. */
#pragma once

#include "memattach/protocol/queue.h"
#include "memattach/ruby/outside.h"
#include "memattach/tally/tally.h"

struct block_tally;

/* What must be looked up in the process. */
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
    bool stacks_overflowed; /* in this interval */
};

/* Comes before the first write to `queue`. */
MUST_CHECK struct error *block_tally_create(struct block_tally **tally, struct queue *queue,
                                            uint64_t capacity, const struct ruby_layout *layout,
                                            struct block_namer namer);
void block_tally_destroy(struct block_tally *tally);

/* Adds what it has read to `bytes`. `gcs` is the VM's count, by which blocks age. */
MUST_CHECK struct error *block_tally_drain(struct block_tally *tally, uint64_t gcs, bool last,
                                           uint64_t *bytes);
/* The two halves of a drain. Another thread may use the tally during the first. */
MUST_CHECK struct error *block_tally_set_aside(struct block_tally *tally, struct backlog *backlog,
                                               uint64_t *bytes);
MUST_CHECK struct error *block_tally_replay(struct block_tally *tally, uint64_t gcs,
                                            const struct backlog *backlog);
struct block_facts block_tally_facts(const struct block_tally *tally);

/* As tally_fill() and tally_start_interval(). */
MUST_CHECK struct error *block_tally_fill(struct block_tally *tally, enum tally_detail detail,
                                          struct profile *native);
void block_tally_start_interval(struct block_tally *tally);
