/* Events in, profiles out. Its memory follows the live objects and the distinct sites and stacks.
 */
#pragma once

#include "memattach/model/profile.h"
#include "memattach/ruby/ruby.h"
#include "memattach/tally/ring/backlog.h"

struct tally;

/* What the events say besides the counts. */
struct tally_facts {
    uint64_t allocations, moves, undone_moves; /* records, not scaled by any sample rate */
    uint64_t live;
    uint64_t implied_frees;          /* an address was used again with no free before */
    uint64_t vm_allocated, vm_moves; /* the agent's last copies of the VM's counters */
    double peak_at;                  /* a clock_now() */
    bool stacks_overflowed;          /* in this interval */
};

/* `ring` is needed only if `sample_rate` is above 1. */
MUST_CHECK struct error *tally_create(struct tally **tally, const struct ruby_layout *layout,
                                      uint32_t sample_rate, struct ring_header *ring);
void tally_destroy(struct tally *tally);

/* From now on, sites have the name that this gives for their file. It must outlive the call. */
typedef struct error *tally_renamer(void *context, const char *file, size_t size,
                                    const char **name);
void tally_rename_files(struct tally *tally, tally_renamer *rename, void *context);

MUST_CHECK struct error *tally_drain(struct tally *tally, struct ring_reader *reader, bool last,
                                     uint64_t *bytes);
/* Counts what ring_set_aside() has kept. That must come before the next drain. */
MUST_CHECK struct error *tally_replay(struct tally *tally, const struct backlog *backlog);
const struct tally_facts *tally_facts(const struct tally *tally);
/* How many GCs had started by the latest event. */
uint64_t tally_gcs(const struct tally *tally);

/* Reads the sizes of live Strings and Arrays from the running process, a piece at a time, so that
 * the ring can be drained in between. Start with `cursor` at 0; true means that there is more. */
bool tally_measure_buffers(struct tally *tally, const struct memory *memory, size_t *cursor);

/* Counts and measures one more object, which the ring never had, from a copy of its slot. It comes
 * after the last drain. */
MUST_CHECK struct error *tally_add_object(struct tally *tally,
                                          const struct ring_definition *definition,
                                          const char *texts, uint64_t address,
                                          const uint64_t *slot);

enum tally_detail {
    TALLY_SITES, /* takes time by the number of sites; no stacks, and survivors as last measured */
    TALLY_WHOLE, /* takes time by the number of live objects too */
};

/* Fills in the totals, sites, frames and stacks of an empty profile. `gcs` is the VM's count. */
MUST_CHECK struct error *tally_fill(struct tally *tally, enum tally_detail detail, uint64_t gcs,
                                    struct profile *profile);

/* From now on, what is live counts as "earlier", and all else starts from 0. Sites and stacks that
 * nothing refers to any more are forgotten. */
void tally_start_interval(struct tally *tally);

/* Where the live object at `address` was born. The string lasts until the next interval. */
bool tally_find_object(struct tally *tally, uint64_t address, const char **file, uint32_t *line);
