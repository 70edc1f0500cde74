/* A major GC that the process is asked for, and runs by itself where it would run any other.
 *
 * Nothing is called in it. We only set two variables as Ruby does when it wants one, and the GC
 * resets both, so there is nothing to undo if we are killed. An idle process runs none. */
#pragma once

#include "memattach/ruby/gc.h"
#include "memattach/session/session.h"

/* It starts zeroed, and serves one attachment any number of times. */
struct forced_gc {
    enum {
        FORCED_GC_NONE,
        FORCED_GC_MARKING,  /* the major GC has yet to start */
        FORCED_GC_SWEEPING, /* and now the next one, by which its garbage has gone */
    } stage;
    struct gc_triggers triggers;
    uint64_t gcs, major_gcs; /* when the stage began */
    uint64_t limit;          /* Ruby's own, which it raises after a GC that malloc has started */
    uint64_t added;          /* to the count of malloc's bytes, after this many GCs: */
    uint64_t added_at;
};

/* Each may pause the process for a moment. */
MUST_CHECK struct error *forced_gc_start(struct forced_gc *forced_gc,
                                         struct attachment *attachment);
/* Call it often. The stage is back at FORCED_GC_NONE once the collection is over. */
void forced_gc_advance(struct forced_gc *forced_gc, struct attachment *attachment);
/* Takes back whatever the process has not acted on. */
void forced_gc_withdraw(struct forced_gc *forced_gc, struct attachment *attachment);

/* Has every process collect, waits a little for that, and tells the user of those that do not. */
MUST_CHECK struct error *session_force_gc(struct session *session);
