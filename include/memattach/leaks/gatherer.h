/* Gathers the evidence for a leak verdict from a live session. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/snapshot/snapshot.h"
#include "memattach/target/forced_gc.h"

/* What the gatherer tracks of a process, besides its series. */
struct gathering {
    size_t failed_snapshots;
    uint64_t major_gcs, gcs_at_major; /* as last seen */
    bool major_is_unread;
    struct forced_gc forced_gc;
    bool cannot_force_gc;
};

/* Set the first three members and `evidence.no_snapshot`, and zero the rest. */
struct gatherer {
    struct session *session;
    struct snapshot_options snapshot;
    double duration; /* 0 if it is not known */

    struct evidence evidence;
    struct VEC(struct gathering) processes; /* in the order of `evidence.series` */
    size_t rounds;
    double last_round, next_round;
};

void gatherer_deinit(struct gatherer *gatherer);
/* Call it after each tick of the session. It takes the readings that are due. */
MUST_CHECK struct error *gatherer_tick(struct gatherer *gatherer);
/* Whether snapshots have been so slow that it is worth going on past the duration. */
bool gatherer_needs_overtime(const struct gatherer *gatherer);
/* Takes the last snapshots, unless the latest are fresh. */
MUST_CHECK struct error *gatherer_finish(struct gatherer *gatherer);
