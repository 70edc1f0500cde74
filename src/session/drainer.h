/* The thread that empties the rings. */
#pragma once

#include "attachment_state.h"

struct drainer {
    pthread_t thread;
    pthread_mutex_t lock; /* other threads change the list only with this held */
    pthread_cond_t changed;
    struct VEC(struct attachment *) attachments;
    bool running;
};

/* `drainer` starts zeroed. */
MUST_CHECK struct error *drainer_start(struct drainer *drainer);
void drainer_stop(struct drainer *drainer);
MUST_CHECK struct error *drainer_add(struct drainer *drainer, struct attachment *attachment);
void drainer_remove(struct drainer *drainer, size_t index);
