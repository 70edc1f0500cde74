/* Keeps the ring and malloc's queue from filling while the main thread has the tallies to itself,
 * which for a large profile takes longer than they last. */
#pragma once

#include "memattach/session/attachment.h"
#include "memattach/tally/ring/backlog.h"

struct held_events {
    struct backlog objects, blocks;
};

struct holdover {
    struct held_events events;
    struct error *error; /* of reading; it comes after those events */
};

/* Needs the lock, and lets it go. The tallies are the caller's alone until holdover_end(). */
void holdover_begin(struct attachment *attachment, struct holdover *holdover);
/* Counts what has come meanwhile. */
void holdover_end(struct attachment *attachment);

/* Takes the place of drain_locked() in between. */
uint64_t holdover_drain(struct attachment *attachment);
