#include "holdover.h"
#include "../probes/malloc/native.h"
#include "memattach/base/scope.h"

#define MOST_BYTES (UINT64_C(256) << 20)
/* So few that they need no look at the free memory, and can be counted under the lock. */
#define FEW_BYTES (UINT64_C(1) << 20)
/* A reader that is no faster than the target would never catch up. */
#define ROUND_LIMIT 8

static uint64_t bytes_in(const struct holdover *holdover)
{
    return (holdover->events.objects.count + holdover->events.blocks.count) * sizeof(uint64_t);
}

/* We may share a memory limit with the target, and one drain can bring all that is shared. */
static bool may_grow(const struct attachment *attachment)
{
    struct holdover *holdover = attachment->holdover;
    uint64_t bytes = bytes_in(holdover);
    if (bytes <= FEW_BYTES)
        return true;
    if (bytes >= MOST_BYTES)
        return false;
    struct headroom headroom = {0};
    error_destroy(headroom_measure(&attachment->own_headroom, &headroom));
    return headroom.bytes >
           HEADROOM_LEAST_RESERVE + bytes + attachment->plan.injection.journal.header.shared_size;
}

void holdover_begin(struct attachment *attachment, struct holdover *holdover)
{
    *holdover = (struct holdover){0};
    attachment->holdover = holdover;
    pthread_mutex_unlock(&attachment->lock);
}

uint64_t holdover_drain(struct attachment *attachment)
{
    struct holdover *holdover = attachment->holdover;
    uint64_t bytes = 0;
    if (attachment->read_error || holdover->error || !may_grow(attachment))
        return 0;
    holdover->error = ring_set_aside(attachment->reader, &holdover->events.objects, &bytes);
    if (!holdover->error)
        holdover->error = native_set_aside(attachment, &holdover->events.blocks, &bytes);
    return bytes;
}

static struct error *count_and_free(struct attachment *attachment, struct held_events *batch)
{
    struct error *error =
        attachment->read_error ? NULL : tally_replay(attachment->tally, &batch->objects);
    if (!error && !attachment->read_error)
        error = native_replay(attachment, &batch->blocks);
    vec_deinit(&batch->objects);
    vec_deinit(&batch->blocks);
    return error;
}

void holdover_end(struct attachment *attachment)
{
    struct holdover *holdover = attachment->holdover;
    pthread_mutex_lock(&attachment->lock);
    for (int round = 0; round < ROUND_LIMIT && bytes_in(holdover) > FEW_BYTES; round++) {
        struct held_events batch = holdover->events;
        holdover->events = (struct held_events){0};
        pthread_mutex_unlock(&attachment->lock);
        struct error *error = count_and_free(attachment, &batch);
        pthread_mutex_lock(&attachment->lock);
        error_keep_first(&attachment->read_error, error);
    }
    error_keep_first(&attachment->read_error, count_and_free(attachment, &holdover->events));
    error_keep_first(&attachment->read_error, holdover->error);
    attachment->holdover = NULL;
    pthread_mutex_unlock(&attachment->lock);
}
