/* Drains the probes, and keeps the readings and the time line up to date. */
#include "attachment_state.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <string.h>

#define FIRST_SPACING 0.25
#define MOMENT_LIMIT 1024

void attachment_lock(struct attachment *attachment)
{
    pthread_mutex_lock(&attachment->lock);
}

void attachment_unlock(struct attachment *attachment)
{
    pthread_mutex_unlock(&attachment->lock);
}

static bool reads_a_stream(const struct probe *probe)
{
    return probe->ops->replay;
}

uint64_t drain_probes(struct attachment *attachment, bool last)
{
    uint64_t bytes = 0;
    /* The streams feed one tally, in which no event makes sense after an error. */
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->drain && !(attachment->read_error && reads_a_stream(probe)))
            error_keep_first(&attachment->read_error, probe->ops->drain(probe, last, &bytes));
    return bytes;
}

const struct error *attachment_drain_locked(struct attachment *attachment)
{
    drain_probes(attachment, false);
    return attachment->read_error;
}

uint64_t attachment_drain(struct attachment *attachment)
{
    attachment_lock(attachment);
    uint64_t bytes =
        attachment->is_filling ? backlogs_grow(attachment) : drain_probes(attachment, false);
    attachment_unlock(attachment);
    return bytes;
}

void take_vm_readings(const struct attachment *attachment, struct readings *readings)
{
    readings->time = clock_now();
    readings->wall_time = clock_wall();
    ruby_vm_read(&attachment->plan.vm, &readings->counters);
}

void take_usage_readings(struct attachment *attachment)
{
    struct readings *latest = &attachment->status.latest;
    struct proc_stat stat;
    latest->cpu_seconds = MAX(latest->cpu_seconds, process_cpu_seconds(&attachment->process));
    if (proc_read_stat(attachment->process.pid, &stat) && stat.rss_bytes) {
        latest->rss_bytes = rss_without_ours(attachment, stat.rss_bytes);
        if (!attachment->name[0]) /* an exec changes it */
            memcpy(attachment->name, stat.name, sizeof(stat.name));
    }
}

void take_probe_readings(const struct attachment *attachment, struct readings *readings)
{
    readings->dropped = 0;
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->read)
            probe->ops->read(probe, readings);
}

/* The VM's counter is read before the drain, so every allocation in it has reached the probes. */
void take_readings(struct attachment *attachment)
{
    take_vm_readings(attachment, &attachment->status.latest);
    take_usage_readings(attachment);
    drain_probes(attachment, false);
    take_probe_readings(attachment, &attachment->status.latest);
}

void add_moment(struct attachment *attachment, bool forced)
{
    const struct readings *start = &attachment->status.interval_start,
                          *now = &attachment->status.latest;
    uint64_t gcs = now->counters.gcs - start->counters.gcs;
    uint64_t major = MIN(gcs, now->counters.major_gcs - start->counters.major_gcs);
    struct profile_moment moment = {now->time - start->time,
                                    now->rss_bytes,
                                    now->allocated - start->allocated,
                                    now->live,
                                    gcs - major,
                                    major,
                                    0};

    size_t count = attachment->timeline.count;
    struct profile_moment *moments = attachment->timeline.items;
    /* At the first moment no events are being drained yet, so its PSS is filled in at the next. */
    if (count)
        read_sharing(attachment, forced);
    if (count && !moments->pss_bytes)
        moments->pss_bytes = estimate_pss(attachment, moments->rss_bytes);
    moment.pss_bytes = estimate_pss(attachment, moment.rss_bytes);
    if (!count)
        attachment->moment_spacing = FIRST_SPACING;
    else if (!forced && moment.seconds - moments[count - 1].seconds < attachment->moment_spacing)
        return;
    if (count == MOMENT_LIMIT) {
        for (size_t i = 0; i < count / 2; i++)
            moments[i] = moments[2 * i];
        attachment->timeline.count /= 2;
        attachment->moment_spacing *= 2;
    }
    error_destroy(VEC_PUSH(&attachment->timeline, moment));
}
