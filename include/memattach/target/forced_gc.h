/* Asks a process for a major GC, which it then runs by itself at the next point where it may.
 *
 * No code is called in the process. We only set two variables as Ruby does when it wants one, and
 * the GC resets both, so there is nothing to undo if we are killed. An idle process runs no GC. */
#pragma once

#include "memattach/ruby/gc.h"
#include "memattach/session/session.h"

/* Starts zeroed. It can force any number of GCs in one attachment. */
struct forced_gc {
    enum {
        FORCED_GC_NONE,
        FORCED_GC_MARKING,  /* the major GC has yet to start */
        FORCED_GC_SWEEPING, /* its garbage is swept only once the next GC starts */
    } stage;
    struct gc_triggers triggers;
    uint64_t gcs, major_gcs; /* when the stage began */
    uint64_t limit;    /* Ruby's own malloc limit, which it raises after each GC that it triggers */
    uint64_t added;    /* what we have added to Ruby's count of malloc's bytes */
    uint64_t added_at; /* the number of GCs at that time */
};

/* Each of these three may pause the process for a moment. */
MUST_CHECK struct error *forced_gc_start(struct forced_gc *forced_gc,
                                         struct attachment *attachment);
/* Call it often. The stage is back at FORCED_GC_NONE once the forced GC is over. */
void forced_gc_advance(struct forced_gc *forced_gc, struct attachment *attachment);
/* Takes back whatever the process has not acted on. */
void forced_gc_withdraw(struct forced_gc *forced_gc, struct attachment *attachment);

/* Forces a GC in every process, waits a few seconds, and tells the user which did not run one. */
MUST_CHECK struct error *session_force_gc(struct session *session);
