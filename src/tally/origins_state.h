#pragma once

#include "live.h"
#include "memattach/tally/origins.h"

struct origins {
    struct live_table live; /* its owners are all rows */
    struct VEC(struct origin) rows;
    struct intern_table files;
};

/* Copies the entries of a region, with rows for their owners. */
void origins_resolve(struct live_entry *entries, const struct tally *tally,
                     const struct region *region);
/* With a memfd for origins_load(). */
void origins_answer(const struct tally *tally, struct ring_reader *reader, uint64_t inquiry);
