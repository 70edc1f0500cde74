/* What a tally can tell at once, without making a profile. */
#pragma once

#include "memattach/tally/tally.h"

/* Of slots and owned memory, scaled up by any sample rate. */
struct tally_bytes {
    uint64_t in_use, peak; /* the peak is that of this interval */
};

struct tally_bytes tally_bytes(const struct tally *tally);

/* How many distinct stacks this interval has added. */
size_t tally_new_stacks(const struct tally *tally);

/* The last run that had an id. The tally is not told when one ends. */
struct known_run {
    const char *name; /* null if the id has had no run; it lasts as long as the tally */
    bool is_job;
    uint32_t serial; /* differs from that of the id's run before */
    uint64_t live_bytes;
};

/* Ids are from 1 to RING_RUNS, and the lowest free one is used first. */
struct known_run tally_known_run(const struct tally *tally, uint32_t id);
