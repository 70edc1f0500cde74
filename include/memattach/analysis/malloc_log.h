/* With --native: the live bytes from malloc at each site of one process, at a few times. */
#pragma once

#include "memattach/analysis/trend.h"
#include "memattach/model/profile.h"

/* The strings are in the table that was given to block_log_add(). */
struct block_site {
    const char *file, *class_name;
    uint64_t line;
};

struct block_total {
    uint64_t blocks, bytes;
};

struct block_reading {
    double time;
    uint64_t allocated; /* blocks, since the attach */
    uint64_t gcs, major_gcs;
    struct VEC(struct block_total) totals; /* by site; later sites are missing */
};

/* A zeroed one is empty. */
struct block_log {
    struct intern_table sites; /* of struct block_site */
    size_t count;
    struct block_reading readings[TREND_MOST_READINGS + 1];
    char ruby_library[256]; /* the file name of Ruby's own code */
};

void block_log_deinit(struct block_log *log);
/* `reading` has its time and GCs, and gets the rest from `native`. */
MUST_CHECK struct error *block_log_add(struct block_log *log, struct intern_table *texts,
                                       struct block_reading reading, const struct profile *native);
