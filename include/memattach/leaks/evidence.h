/* Readings of the profiled processes over time: snapshots, or else the profile's survivors after
 * each major GC. However long it runs, it keeps only a few readings of each. */
#pragma once

#include "memattach/heap/census.h"
#include "memattach/heap/trend.h"
#include "memattach/leaks/blocks.h"
#include "memattach/leaks/rss.h"
#include "memattach/snapshot/snapshot.h"
#include "memattach/target/forced_gc.h"

struct reading {
    double time;         /* a clock_now() */
    uint64_t allocated;  /* since the attach */
    uint64_t anon_bytes; /* the part of RSS that is in no file, and so not our ring */
    struct census census;
};

/* One process. */
struct trail {
    int pid, parent;
    double attached, last_seen; /* clock_now() */
    char command[256];
    uint64_t allocated;
    bool by_profile; /* its readings are no snapshots, and their paths are sites */
    size_t count;
    struct reading readings[TREND_MOST_READINGS + 1];
    struct rss_log rss;
    struct block_log blocks;

    size_t snapshots, failures;
    double longest_pause;
    uint64_t major_gcs, gcs_at_major; /* as last seen */
    bool major_is_unread;
    struct forced_gc forced_gc;
    bool cannot_collect;
};

/* Set the first four members, and zero the rest. */
struct evidence {
    struct session *session;
    struct snapshot_options snapshot;
    double duration; /* 0 if it is not known */
    bool no_snapshot;

    struct paths paths;
    struct VEC(struct trail) trails;
    size_t passing; /* processes that went before they had enough readings */
    size_t rounds;
    double started, last_round, next_round;
};

void evidence_deinit(struct evidence *evidence);
/* Call it after each tick of the session. It takes the readings that are due. */
MUST_CHECK struct error *evidence_gather(struct evidence *evidence);
/* Whether snapshots have been so slow that it is worth going on past the duration. */
bool evidence_needs_overtime(const struct evidence *evidence);
/* Takes the last snapshots, unless the latest are fresh. */
MUST_CHECK struct error *evidence_conclude(struct evidence *evidence);
