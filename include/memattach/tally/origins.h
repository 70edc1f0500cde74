/* Where each live object was allocated, as of one moment. The tally may go on meanwhile. */
#pragma once

#include "memattach/tally/tally.h"

#include <stdio.h>

/* The name of the memfd in which an attached memattach answers an inquiry. */
#define ORIGINS_FILE_NAME "memattach-origins"

struct origin {
    const char *file; /* lasts as long as the origins */
    uint32_t line;
    uint32_t generation; /* the GC count at its allocation */
};

struct origins;

MUST_CHECK struct error *origins_create(struct origins **origins, const struct tally *tally);
/* Loads an untrusted answer, which must be for `inquiry` (its number plus the ring's cookie).
 * Origins from either function need origins_destroy() also after an error. */
MUST_CHECK struct error *origins_load(struct origins **origins, FILE *answer, uint64_t inquiry);
void origins_destroy(struct origins *origins);

bool origins_find(struct origins *origins, uint64_t address, struct origin *origin);
