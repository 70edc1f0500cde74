/* Events in, profiles out. Its memory grows with the live objects and the distinct sites and
 * stacks, not with the number of events. */
#pragma once

#include "memattach/model/profile.h"
#include "memattach/ruby/ruby.h"
#include "memattach/tally/ring/reader.h"

struct tally;

/* What the events say besides the counts. */
struct tally_facts {
    uint64_t allocations, live; /* scaled up by any sample rate */
    uint64_t moves, undone_moves;
    uint64_t implied_frees;          /* an address was used again with no free before */
    uint64_t vm_allocated, vm_moves; /* the agent's last copies of the VM's counters */
    double peak_at;                  /* a clock_now() */
    /* In this interval. The weights are of the stacks that follow the pace. */
    uint64_t stack_weights, squared_stack_weights;
    bool stacks_overflowed;
};

/* `ring` is needed only if `sample_rate` is above 1. */
MUST_CHECK struct error *tally_create(struct tally **tally, const struct ruby_layout *layout,
                                      uint32_t sample_rate, struct ring_header *ring);
void tally_destroy(struct tally *tally);
/* For hooks that record only the frees of sampled objects: keeps the ring's `followed` in step. */
void tally_count_followed(struct tally *tally);
/* Each drain then sets the ring's `gap_doublings`. 0 is no limit, as at first. The seconds are the
 * process's CPU time, so that samples slow it as little whether it is always busy or seldom.
 * `stack_rate` is the least, or 0 if stacks do not follow the pace. */
void tally_set_pace(struct tally *tally, pid_t pid, uint32_t samples_per_second,
                    uint32_t stack_rate);
/* For a watch: the gaps start wide, and a sample's frames and definitions count too. */
void tally_pace_strictly(struct tally *tally);

/* Counts the ring's events, with those of any block_tally, and adds their size to `bytes`. */
MUST_CHECK struct error *tally_drain(struct tally *tally, struct ring_reader *reader, bool last,
                                     uint64_t *bytes);
/* The two halves of a drain. Another thread may use the tally during the first, and the second must
 * come before the next drain. */
MUST_CHECK struct error *tally_set_aside(struct tally *tally, struct ring_reader *reader,
                                         struct backlog *backlog, uint64_t *bytes);
MUST_CHECK struct error *tally_replay(struct tally *tally, const struct backlog *backlog);
const struct tally_facts *tally_facts(const struct tally *tally);
/* How many GCs had started by the latest event. */
uint64_t tally_gcs(const struct tally *tally);

/* Reads the sizes of live Strings and Arrays from the running process, a piece at a time, so that
 * the ring can be drained in between. Start with `cursor` at 0; true means that there is more. */
bool tally_measure_buffers(struct tally *tally, const struct memory *memory, size_t *cursor);

/* Reads the slots of some of the live objects, the next ones each time, and frees those that are
 * empty or unmapped. It is for few objects, whose frees are not hooked. `gcs` is the VM's count. */
void tally_free_empty_slots(struct tally *tally, const struct memory *memory, uint64_t gcs);

/* Counts and measures one more object, which the ring never had, from a copy of its slot. It comes
 * after the last drain. */
MUST_CHECK struct error *tally_add_object(struct tally *tally,
                                          const struct ring_definition *definition,
                                          const char *texts, uint64_t address,
                                          const uint64_t *slot);

enum tally_detail {
    /* Costs time for each site and stack. A stack has one frame: the application's line, if it has
     * one. Survivors are as last measured. */
    TALLY_SITES,
    TALLY_WHOLE, /* costs time for each live object too */
};

/* Fills in the totals, sites, frames and stacks of an empty profile, and those of its `native` if
 * the tally counts all blocks. `gcs` is the VM's count. */
MUST_CHECK struct error *tally_fill(struct tally *tally, enum tally_detail detail, uint64_t gcs,
                                    struct profile *profile);

/* From now on, what is live counts as "earlier", and all other counts start from 0. Sites and
 * stacks that nothing refers to any more are forgotten. */
void tally_start_interval(struct tally *tally);
