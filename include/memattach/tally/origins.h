/* Where each live object was allocated, as of one moment. The tally may go on meanwhile. */
#pragma once

#include "memattach/tally/tally.h"

#include <stdio.h>

/* Of the memfd in which a profiler answers an inquiry. */
#define ORIGINS_FILE_NAME "memattach-origins"

struct origin {
    const char *file; /* lasts as long as the origins */
    uint32_t line;
    uint32_t generation; /* the number of GCs by its allocation */
};

struct origins;

MUST_CHECK struct error *origins_create(struct origins **origins, const struct tally *tally);
/* From an answer, which must be for `inquiry` (its number plus the ring's cookie), and is
 * untrusted. Both need origins_destroy() also after an error. */
MUST_CHECK struct error *origins_load(struct origins **origins, FILE *answer, uint64_t inquiry);
void origins_destroy(struct origins *origins);

bool origins_find(struct origins *origins, uint64_t address, struct origin *origin);
