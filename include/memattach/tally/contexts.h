/* What a tally knows of requests and jobs, besides the contexts of its profile. */
#pragma once

#include "memattach/tally/tally.h"

struct context_options {
    const struct memory *memory; /* to read the name of a Rake task; may be null */
    bool shows_secrets;          /* paths are not masked */
};

void tally_set_context_options(struct tally *tally, struct context_options options);

struct run_facts {
    const char *name; /* null if its start was dropped; it lasts as long as the tally */
    bool is_job;
    uint64_t allocated_bytes, peak_bytes; /* both are estimates */
};

/* For a run that has ended. Its id has no meaning afterwards, until it is defined again. */
struct run_facts tally_take_run(struct tally *tally, uint32_t id);
