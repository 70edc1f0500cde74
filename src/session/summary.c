/* An attachment's profile: the tally's counts, with all that is known about how far to trust them.
 */
#include "../probes/malloc/native.h"
#include "holdover.h"
#include "memattach/base/scope.h"
#include "own_memory.h"
#include "readings.h"

/* Over the whole attach, since an interval's ends are not the same instant for hooks and counter.
 */
static struct error *compare_with_vm(const struct attachment *attachment, struct profile *profile)
{
    const struct milestone *start = &attachment->attached, *end = &attachment->latest;
    uint64_t rate = attachment->settings.sample_rate, seen = end->facts.allocations * rate;
    uint64_t counted = end->counters.allocated - start->counters.allocated;
    uint64_t slack = ruby_counter_slack(&attachment->plan.vm, &end->counters);
    /* Sampling scatters, and each lane begins and ends within a gap. */
    if (rate > 1)
        slack += (end->counters.parallel ? 3 * RING_ALLOCATION_LANES : 10) * rate + seen / 10;
    if (counted > seen + moves_in_counter(attachment) + slack && !end->dropped)
        return profile_warn(profile, "incomplete",
                            "This profile is incomplete: the VM counted %lu allocations since the "
                            "attach, and memattach saw %lu.",
                            counted, seen);
    /* Ractors overwrite each other's counts, and a counter that is gone was last read earlier. */
    if (seen > counted + slack && attachment->counted_to_the_end && !end->counters.parallel)
        return profile_warn(profile, "overcounted",
                            "These counts may be too high: the VM counted %lu allocations since "
                            "the attach, and memattach saw %lu.",
                            counted, seen);
    return NULL;
}

static struct error *warn_about_counts(const struct attachment *attachment, struct profile *profile)
{
    const struct milestone *start = &attachment->attached, *end = &attachment->latest;
    const struct tally_facts *facts = &end->facts;
    if (profile->dropped)
        TRY(profile_warn(
            profile, "dropped",
            "%lu events were dropped because memattach fell behind, so this profile is "
            "incomplete and its live counts are uncertain. Give it more CPU, or use "
            "--sample.",
            profile->dropped));
    const struct budget *budget = &attachment->plan.budget;
    if (profile->dropped && budget->share < 1)
        TRY(profile_warn(profile, "small_buffers",
                         "memattach's buffers had %.0f%% of their usual size, to fit %s, so they "
                         "filled sooner.",
                         budget->share * 100, budget->limited_by));
    TRY(own_memory_warn(attachment, profile));
    if (attachment->read_error)
        TRY(profile_warn(profile, "cut_short", "Recording ended early: %s.",
                         attachment->read_error->message));
    if (profile->vm_allocated_known)
        TRY(compare_with_vm(attachment, profile));
    else
        TRY(profile_warn(profile, "unchecked",
                         "The VM's own counter was not found, so nothing confirms that every "
                         "allocation was seen."));

    /* The compactors of 2.7 to 3.1 overwrite dead objects without freeing them. */
    bool compacts = facts->moves || (end->counters.gcs != start->counters.gcs &&
                                     attachment->plan.ruby.layout.compacts_outside_gc);
    if (facts->implied_frees && !end->dropped && !compacts)
        TRY(profile_warn(profile, "missed_frees",
                         "%lu objects were freed unseen, so live counts may be too high.",
                         facts->implied_frees));
    if (facts->stacks_overflowed)
        TRY(profile_warn(
            profile, "stacks_cut",
            "There were too many distinct stacks to keep, so later ones are cut "
            "short or left out. A higher --stack-rate or a shorter --interval helps."));
    if (attachment->workers)
        TRY(profile_warn(
            profile, "workers",
            "Process %d has %zu Ruby workers that are not in this profile. The workers "
            "are where to look: add --subprocesses.",
            profile->pid, attachment->workers));
    return NULL;
}

static struct error *describe(const struct attachment *attachment, struct profile *profile)
{
    const struct milestone *start = &attachment->interval_start, *end = &attachment->latest;
    const struct plan *plan = &attachment->plan;
    profile->pid = attachment->process.pid;
    profile->started_at = start->wall_time;
    profile->attached_at = attachment->attached.wall_time;
    profile->duration_seconds = end->time - start->time;
    profile->longest_pause_seconds = attachment->longest_pause;
    profile->peak_seconds =
        MIN(MAX(end->facts.peak_at - start->time, 0), profile->duration_seconds);
    profile->ending = attachment->ending;
    profile->sample_rate = attachment->settings.sample_rate;
    profile->stack_rate = ruby_is_classic(&plan->ruby.layout) ? 0 : attachment->settings.stack_rate;
    profile->buffers_measured = attachment->buffers_measured;
    profile->dropped = end->dropped - start->dropped;
    profile->vm_allocated_known = plan->vm.at.counters[0] != 0;
    profile->vm_allocated = end->counters.allocated - start->counters.allocated;
    TRY(profile_text(profile, plan->ruby.version, &profile->ruby_version));
    TRY(profile_text(profile, attachment->command, &profile->command));
    TRY(profile_text(profile, attachment->directory, &profile->directory));
    TRY(profile_text(profile, plan->sites.style, &profile->hook_style));
    VEC_EACH (moment, &attachment->timeline)
        TRY(VEC_PUSH(&profile->timeline, *moment));
    return warn_about_counts(attachment, profile);
}

struct error *attachment_profile(struct attachment *attachment, enum tally_detail detail,
                                 bool end_interval, struct profile **profile)
{
    TRY(profile_create(profile));
    if (end_interval && attachment->live)
        native_measure_memory(attachment);
    pthread_mutex_lock(&attachment->lock);
    if (attachment->live)
        take_readings(attachment);
    struct holdover holdover;
    holdover_begin(attachment, &holdover);
    struct error *error =
        tally_fill(attachment->tally, detail, attachment->latest.counters.gcs, *profile);
    take_tally_readings(attachment);
    if (end_interval) {
        tally_start_interval(attachment->tally);
        add_moment(attachment, true);
    }
    error_keep_first(&error, describe(attachment, *profile));
    error_keep_first(&error, native_profile(attachment, end_interval, *profile));
    holdover_end(attachment);

    if (end_interval) {
        attachment->interval_start = attachment->latest;
        attachment->timeline.count = 0;
        attachment->longest_pause = 0;
        attachment->buffers_measured = false;
        add_moment(attachment, true);
    }
    return error;
}
