/* Takes an attachment's profile: what the session knows of the process, and each probe's counts. */
#include "attachment_state.h"

static uint64_t events_dropped(const struct attachment *attachment)
{
    struct readings now = attachment->status.latest;
    take_probe_readings(attachment, &now);
    return now.dropped;
}

/* Events are read between the steps, unless they are being lost all the same: a reader that is
 * slower than the target would have a whole ring to read before each step. */
static void measure_in_steps(struct attachment *attachment, struct probe *probe)
{
    size_t cursor = 0;
    uint64_t dropped_before = 0;
    for (bool more = attachment_is_patched(attachment); more;) {
        attachment_lock(attachment);
        if (!cursor)
            dropped_before = events_dropped(attachment);
        drain_probes(attachment, false);
        do
            more = probe->ops->measure_step(probe, &cursor);
        while (more && events_dropped(attachment) > dropped_before);
        attachment_unlock(attachment);
    }
}

void attachment_measure_buffers(struct attachment *attachment)
{
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->measure_step)
            measure_in_steps(attachment, probe);
    attachment->buffers_measured = attachment_is_patched(attachment);
}

void measure_at_end(struct attachment *attachment)
{
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->measure_at_end)
            probe->ops->measure_at_end(probe);
}

static struct error *warn(const struct attachment *attachment, struct profile *profile)
{
    if (attachment->ran_out_of_headroom)
        TRY(profile_warn(
            profile, "cut_short",
            "Recording ended early, because memory was running out where memattach "
            "runs. Raise the limit, run memattach on the host or in another container, "
            "or use --sample."));
    if (attachment->read_error)
        TRY(profile_warn(profile, "cut_short", "Recording ended early: %s.",
                         attachment->read_error->message));
    if (attachment->workers)
        TRY(profile_warn(profile, "workers",
                         "Process %d has %zu Ruby workers that are not in this profile. Add "
                         "--subprocesses to include them.",
                         profile->pid, attachment->workers));
    return NULL;
}

static struct error *describe(const struct attachment *attachment, struct profile *profile)
{
    const struct readings *start = &attachment->status.interval_start,
                          *end = &attachment->status.latest;
    const struct plan *plan = &attachment->plan;
    profile->pid = attachment->process.pid;
    profile->started_at = start->wall_time;
    profile->attached_at = attachment->status.attached.wall_time;
    profile->duration_seconds = end->time - start->time;
    profile->longest_pause_seconds = attachment->status.longest_pause;
    profile->ending = attachment->status.ending;
    profile->buffers_measured = attachment->buffers_measured;
    profile->vm_allocated_known = plan->vm.at.counters[0] != 0;
    profile->vm_allocated = end->counters.allocated - start->counters.allocated;
    TRY(profile_text(profile, plan->ruby.version, &profile->ruby_version));
    TRY(profile_text(profile, attachment->status.command, &profile->command));
    TRY(profile_text(profile, attachment->status.directory, &profile->directory));
    TRY(profile_text(profile, plan->sites.style, &profile->hook_style));
    VEC_EACH (moment, &attachment->timeline)
        TRY(VEC_PUSH(&profile->timeline, *moment));
    return NULL;
}

/* A report has one figure for the end, so the time line takes that of the parts. */
static void end_timeline_with_parts(struct profile *profile)
{
    struct memory_parts parts = memory_parts_as_reported(&profile->memory);
    if (!parts.rss_bytes || !profile->timeline.count)
        return;
    struct profile_moment *last = &profile->timeline.items[profile->timeline.count - 1];
    last->rss_bytes = parts.rss_bytes;
    last->pss_bytes = last->pss_bytes ? parts.pss_bytes : 0;
}

struct error *attachment_profile(struct attachment *attachment, enum tally_detail detail,
                                 bool end_interval, struct profile **profile)
{
    TRY(profile_create(profile));
    if (end_interval && attachment->live)
        measure_at_end(attachment);
    attachment_lock(attachment);
    if (attachment->live)
        take_readings(attachment);
    attachment->is_filling = true;
    attachment_unlock(attachment);

    if (end_interval)
        add_moment(attachment, true);
    struct error *error = describe(attachment, *profile);
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->fill && !error)
            error = probe->ops->fill(probe, detail, end_interval, *profile);
    end_timeline_with_parts(*profile);
    error_keep_first(&error, warn(attachment, *profile));
    backlogs_replay(attachment);

    if (end_interval) {
        attachment->status.interval_start = attachment->status.latest;
        attachment->timeline.count = 0;
        attachment->status.longest_pause = 0;
        attachment->buffers_measured = false;
        add_moment(attachment, true);
    }
    return error;
}
