/* Where each live object was born, as of one moment. The tally may go on meanwhile. */
#pragma once

#include "memattach/tally/tally.h"

struct origin {
    const char *file; /* lasts as long as the tally */
    uint32_t line;
    uint32_t generation; /* the number of GCs by its birth */
};

struct origins;

MUST_CHECK struct error *origins_create(struct origins **origins, const struct tally *tally);
void origins_destroy(struct origins *origins);

bool origins_find(struct origins *origins, uint64_t address, struct origin *origin);
