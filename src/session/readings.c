#include "readings.h"
#include "../probes/calls/tracing.h"
#include "../probes/malloc/native.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <string.h>

#define FIRST_SPACING 0.25
#define MOMENT_LIMIT 1024

void take_vm_readings(const struct attachment *attachment, struct milestone *milestone)
{
    milestone->time = clock_now();
    milestone->wall_time = clock_wall();
    ruby_vm_read(&attachment->plan.vm, &milestone->counters);
}

void take_usage_readings(struct attachment *attachment)
{
    struct milestone *latest = &attachment->latest;
    struct proc_stat stat;
    latest->cpu_seconds = MAX(latest->cpu_seconds, process_cpu_seconds(&attachment->process));
    if (proc_read_stat(attachment->process.pid, &stat) && stat.rss_bytes) {
        attachment->rss_bytes = stat.rss_bytes;
        if (!attachment->name[0]) /* an exec changes it */
            memcpy(attachment->name, stat.name, sizeof(stat.name));
    }
    tracing_read_usage(attachment);
}

uint64_t drain_locked(struct attachment *attachment, bool last)
{
    uint64_t bytes = 0;
    if (!attachment->read_error)
        attachment->read_error = tally_drain(attachment->tally, attachment->reader, last, &bytes);
    if (!attachment->read_error)
        attachment->read_error = native_drain(attachment, last, &bytes);
    error_keep_first(&attachment->read_error, tracing_drain(attachment, last));
    return bytes;
}

void take_tally_readings(struct attachment *attachment)
{
    struct milestone *latest = &attachment->latest;
    latest->facts = *tally_facts(attachment->tally);
    latest->dropped = ring_dropped(attachment->reader);
    latest->counters.allocated = MAX(latest->counters.allocated, latest->facts.vm_allocated);
    latest->counters.moves = MAX(latest->counters.moves, latest->facts.vm_moves);
}

/* The hooks see a move only when its old slot is swept, which may be long after the VM has counted
 * it. So the VM's total is used where it has one. That leaves out the moves back, by which Ruby
 * undoes a move, and it is raised a moment before the counter. */
uint64_t moves_in_counter(const struct attachment *attachment)
{
    const struct milestone *start = &attachment->attached, *end = &attachment->latest;
    if (!ruby_counts_moves(&attachment->plan.vm))
        return 0;
    if (!end->counters.moves)
        return end->facts.moves + end->counters.pending_moves;
    return end->counters.moves - start->counters.moves + end->facts.undone_moves + 1;
}

/* The counter comes first, so that all the allocations in it have been read from the ring. */
void take_readings(struct attachment *attachment)
{
    take_vm_readings(attachment, &attachment->latest);
    take_usage_readings(attachment);
    drain_locked(attachment, false);
    take_tally_readings(attachment);
}

void add_moment(struct attachment *attachment, bool forced)
{
    const struct milestone *start = &attachment->interval_start, *now = &attachment->latest;
    uint64_t rate = attachment->settings.sample_rate;
    uint64_t gcs = now->counters.gcs - start->counters.gcs;
    uint64_t major = MIN(gcs, now->counters.major_gcs - start->counters.major_gcs);
    struct profile_moment moment = {now->time - start->time,
                                    attachment->rss_bytes,
                                    (now->facts.allocations - start->facts.allocations) * rate,
                                    now->facts.live * rate,
                                    gcs - major,
                                    major};

    size_t count = attachment->timeline.count;
    struct profile_moment *moments = attachment->timeline.items;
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
