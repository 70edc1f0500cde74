/* The thread that empties the probes' buffers. */
#pragma once

#include "attachment_state.h"
#include "memattach/base/ticker.h"

struct drainer {
    struct ticker ticker; /* other threads change the list only with its lock held */
    struct VEC(struct attachment *) attachments;
    double delay, longest_delay; /* before the next drain */
};

/* `drainer` starts zeroed. */
MUST_CHECK struct error *drainer_start(struct drainer *drainer, bool keeps_watch);
void drainer_stop(struct drainer *drainer);
MUST_CHECK struct error *drainer_add(struct drainer *drainer, struct attachment *attachment);
void drainer_remove(struct drainer *drainer, size_t index);
