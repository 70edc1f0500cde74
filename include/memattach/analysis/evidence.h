/* What the judge of leaks goes by: readings of each process over time. A reading is the census of a
 * snapshot, or else of the profile's survivors after a major GC. It is plain data, so a test can
 * make it up. Times are seconds on any one clock. */
#pragma once

#include "memattach/analysis/census.h"
#include "memattach/analysis/malloc_log.h"
#include "memattach/analysis/rss_log.h"

struct reading {
    double time;
    uint64_t allocated;  /* objects, since the attach */
    uint64_t anon_bytes; /* anonymous RSS, which leaves out memattach's ring */
    struct census census;
};

/* The readings of one process. However long the run, only a few are kept. */
struct series {
    int pid, parent;
    double attached, last_seen;
    char command[256];
    uint64_t allocated; /* objects, by `last_seen` */
    bool by_profile;    /* the readings count survivors, and each of their paths is a site */
    size_t count;
    struct reading readings[TREND_MOST_READINGS + 1];
    struct rss_log rss;
    struct block_log blocks;

    size_t snapshots;
    double longest_pause; /* for a snapshot */
};

/* A zeroed one is empty. */
struct evidence {
    struct paths paths; /* shared by all censuses */
    struct VEC(struct series) series;
    double started;
    size_t short_lived; /* processes that ended before they had enough readings */
    bool no_snapshot;   /* the user ruled snapshots out */
};

void evidence_deinit(struct evidence *evidence);
void series_deinit(struct series *series);
/* Counts `readings[count]` in. If that makes one too many, it drops the reading whose neighbours
 * are closest together. */
void series_keep_reading(struct series *series);
