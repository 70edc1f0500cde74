/* Keeps the probes' buffers from filling while the main thread has their counts to itself, which
 * for a large profile takes longer than the buffers last. */
#include "attachment_state.h"
#include "memattach/base/scope.h"

#define MOST_BYTES (UINT64_C(256) << 20)
/* So few that they need no look at the free memory, and can be counted under the lock. */
#define FEW_BYTES (UINT64_C(1) << 20)
#define ROUND_LIMIT 8

static uint64_t bytes_in(const struct backlogs *backlogs)
{
    uint64_t words = 0;
    for (size_t i = 0; i < PROBE_LIMIT; i++)
        words += backlogs->of_probe[i].count;
    return words * sizeof(uint64_t);
}

/* We may share a memory limit with the target, and one drain can bring the whole shared region. */
static bool may_grow(const struct attachment *attachment)
{
    uint64_t bytes = bytes_in(&attachment->backlogs);
    if (bytes <= FEW_BYTES)
        return true;
    if (bytes >= MOST_BYTES)
        return false;
    struct headroom headroom = {0};
    error_destroy(headroom_measure(&attachment->own_cgroup, &headroom));
    return headroom.bytes >
           HEADROOM_LEAST_RESERVE + bytes + attachment->plan.injection.journal.header.shared_size;
}

uint64_t backlogs_grow(struct attachment *attachment)
{
    uint64_t bytes = 0;
    if (attachment->read_error || !may_grow(attachment))
        return 0;
    struct backlog *backlog = attachment->backlogs.of_probe;
    EACH_PROBE (probe, &attachment->plan) {
        if (probe->ops->set_aside && !attachment->backlog_error)
            attachment->backlog_error = probe->ops->set_aside(probe, backlog, &bytes);
        backlog++;
    }
    return bytes;
}

static struct error *count_and_free(struct attachment *attachment, struct backlogs *batch)
{
    struct error *error = NULL;
    struct backlog *backlog = batch->of_probe;
    EACH_PROBE (probe, &attachment->plan) {
        if (probe->ops->replay && !error && !attachment->read_error)
            error = probe->ops->replay(probe, backlog);
        vec_deinit(backlog++);
    }
    return error;
}

void backlogs_replay(struct attachment *attachment)
{
    attachment_lock(attachment);
    /* A reader that is no faster than the target would never catch up. */
    uint64_t previous = UINT64_MAX;
    for (int round = 0; round < ROUND_LIMIT; round++) {
        struct backlogs batch = attachment->backlogs;
        if (bytes_in(&batch) <= FEW_BYTES || bytes_in(&batch) >= previous)
            break;
        previous = MIN(bytes_in(&batch), MOST_BYTES);
        attachment->backlogs = (struct backlogs){0};
        attachment_unlock(attachment);
        struct error *error = count_and_free(attachment, &batch);
        attachment_lock(attachment);
        error_keep_first(&attachment->read_error, error);
    }
    error_keep_first(&attachment->read_error, count_and_free(attachment, &attachment->backlogs));
    error_keep_first(&attachment->read_error, attachment->backlog_error);
    attachment->backlog_error = NULL;
    attachment->is_filling = false;
    attachment_unlock(attachment);
}
