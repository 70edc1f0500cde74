/* The attachment of a watched process: getting one, reading it, and ending its intervals. */
#include "memattach/base/clock.h"
#include "memattach/inject/survey.h"
#include "memattach/model/counts.h"
#include "memattach/os/proc/usage.h"
#include "memattach/probes/live.h"
#include "memattach/probes/probes.h"
#include "memattach/probes/runs.h"
#include "state.h"

#include <malloc.h>
#include <math.h>

#define POLL_SECONDS 1.0
#define IDLE_POLL_SECONDS 5.0
#define POLL_BYTES (4 << 20) /* this much new memory is looked into at once */

#define LEAST_INTERVAL 10.0
#define MOST_INTERVAL 60.0
#define MOST_NEW_STACKS 2048       /* which end an interval early, to bound our memory */
#define INTERVAL_TIME_DIVISOR 1000 /* ending intervals takes one part in this many of the time */

/* Attaches may take this much CPU time at once, and then this share of it. */
#define ATTACH_BURST_SECONDS 20.0
#define ATTACH_SHARE 0.005
#define OWNER_WAIT_SECONDS 2.0
#define LONGEST_RETRY_SECONDS 600.0
#define QUIET_TRIES 3 /* a process that is starting may not be ready yet */

static void take_counters(struct watched *watched)
{
    const struct readings *latest = &attachment_status(watched->sampling.attachment)->latest;
    watched->status.allocated = MAX(watched->status.allocated, latest->counters.allocated);
    watched->status.gcs = latest->counters.gcs;
    watched->status.major_gcs = latest->counters.major_gcs;
}

static struct poll_reading reading_of(const struct watched *watched, struct tally_bytes bytes)
{
    return (struct poll_reading){watched->status.rss_bytes, watched->stat.faults * PAGE_BYTES,
                                 bytes.in_use, bytes.peak};
}

static void begin(struct watch *watch, struct watched *watched, struct attachment *attachment)
{
    struct watched_status *status = &watched->status;
    watched->sampling = (struct sampling){.attachment = attachment,
                                          .polled_at = clock_now(),
                                          .highest_rss = proc_highest_rss(status->pid)};
    watched->sampling.readings[0] = reading_of(watched, (struct tally_bytes){0});
    watched->failed_attaches = 0;
    (void)snprintf(status->ruby_version, sizeof(status->ruby_version), "%s",
                   attachment_vm(attachment)->ruby->version);
    memcpy(watched->directory, attachment_status(attachment)->directory,
           sizeof(watched->directory));
    take_counters(watched);
    sampling_end_interval(watch, watched); /* so that it has profiles */
    if (watch->has_started)
        NOTIFY(watch, "attached to process %d (Ruby %s)", status->pid, status->ruby_version);
}

static bool has_other_owner(const struct process *process)
{
    AUTO(survey_deinit) struct survey survey = {0};
    return succeeded(survey_take(&survey, process)) && survey_owner(&survey, process);
}

static void put_off(struct watch *watch, struct watched *watched, struct error *error)
{
    unsigned tries = ++watched->failed_attaches;
    watched->attach_due_at = clock_now() + MIN(exp2(MIN(tries, 16) - 1), LONGEST_RETRY_SECONDS);
    watch_count(watch, &watch->totals.failed_attaches);
    if (error->kind != ERROR_GONE && tries == (error->kind == ERROR_AGAIN ? QUIET_TRIES : 1))
        NOTIFY(watch, "%s. Only its RSS is watched, until a later try succeeds", error->message);
    error_destroy(error);
}

bool sampling_attach(struct watch *watch, struct watched *watched)
{
    if (watch->is_ending || watch->now < watched->attach_due_at ||
        !allowance_has(&watch->attach_seconds, watch->now, ATTACH_BURST_SECONDS, ATTACH_SHARE))
        return true;
    double start = clock_thread_cpu();
    AUTO(process_close) struct process process = {0};
    bool is_retry = watched->past.count;
    watched->is_lent = is_retry && has_other_owner(&watched->process);
    if (watched->is_lent) {
        watched->attach_due_at = watch->now + OWNER_WAIT_SECONDS;
        return true;
    }
    if (is_retry && session_is_not_ruby(&watched->process))
        return false;
    struct error *error = process_open(&process, watched->process.pid);
    if (!error)
        error = process_has_exited(&watched->process) ? process_exited_error(process.pid)
                                                      : session_adopt(watch->session, &process);
    if (error)
        put_off(watch, watched, error);
    else
        begin(watch, watched,
              session_attachment(watch->session, session_count(watch->session) - 1));
    malloc_trim(0);
    watch->attach_seconds.spent += clock_thread_cpu() - start;
    return true;
}

enum profile_ending sampling_let_go(struct watch *watch, struct watched *watched)
{
    struct sampling *sampling = &watched->sampling;
    if (!sampling->attachment)
        return PROFILE_RESTORED;
    struct error *error = session_restore(watch->session, sampling->attachment);
    if (watch->is_ending && !watch->unrestored)
        watch->unrestored = error;
    else
        notify_error(&watch->options.settings, error);
    if (!watch->is_ending && !watched->stat.dying)
        sampling_end_interval(watch, watched);
    enum profile_ending ending = attachment_status(sampling->attachment)->ending;
    attachment_destroy(sampling->attachment);
    vec_deinit(&sampling->runs);
    for (size_t i = 0; i < BASELINES; i++)
        baseline_deinit(&sampling->baselines[i]);
    *sampling = (struct sampling){0};
    watched->status.live_bytes = 0;
    return ending;
}

/* A process that has died keeps the runs that it had at the last poll, and gains any newer ones. */
static struct error *read_runs(struct watch *watch, struct watched *watched,
                               const struct tally *tally)
{
    struct sampling *sampling = &watched->sampling;
    for (uint32_t id = 1; id <= RING_RUNS; id++) {
        struct known_run run = tally_known_run(tally, id);
        if (!run.name)
            continue;
        while (sampling->runs.count < id)
            TRY(VEC_PUSH(&sampling->runs, (struct sighting){0}));
        struct sighting *sighting = &sampling->runs.items[id - 1];
        if (!sighting->run.name || sighting->run.serial != run.serial)
            *sighting = (struct sighting){.since = watch->now, .is_under_way = true};
        sighting->run = run;
    }
    return NULL;
}

static void verify_runs(struct watched *watched)
{
    struct sampling *sampling = &watched->sampling;
    VEC_EACH (sighting, &sampling->runs) {
        uint32_t id = (uint32_t)(sighting - sampling->runs.items) + 1;
        struct proc_stat stat;
        if (!sighting->is_under_way || run_is_under_way(sampling->attachment, id))
            continue;
        /* The reads fail too if it has just been killed. */
        sighting->is_under_way = sighting->run.live_bytes > POLL_BYTES &&
                                 (!proc_read_stat(watched->process.pid, &stat) || stat.dying);
    }
}

static uint64_t unseen_peak(const struct watched *watched, struct poll_reading now)
{
    const struct poll_reading *last = watched->sampling.readings;
    const struct episode *episode = &watched->episode;
    /* A large block counts when it is allocated, and may have been filled only since that poll. */
    uint64_t allocated_rss = 0;
    if (episode->is_open && !episode->counted_trigger && now.rss_bytes < last->rss_bytes)
        allocated_rss =
            episode->start.least_rss_bytes + EXCESS(now.peak, episode->start.live_bytes);
    if (!watched->stat.dying)
        return past_unseen_peak(last, now, allocated_rss);
    now.faulted_bytes = UINT64_MAX; /* unknown */
    uint64_t peak = past_unseen_peak(last, now, allocated_rss);
    uint64_t limit = watched->status.cgroup_limit_bytes;
    return limit ? MIN(peak, limit) : peak;
}

static bool is_poll_due(const struct watch *watch, const struct watched *watched)
{
    const struct sampling *last = &watched->sampling;
    const struct proc_stat *stat = &watched->stat;
    uint64_t faulted = EXCESS(stat->faults * PAGE_BYTES, last->readings->faulted_bytes);
    bool has_run = stat->cpu_ticks != last->cpu_ticks || faulted;
    return stat->dying || watch->is_ending || watched->episode.is_open ||
           sampling_interval_is_over(watch, last) ||
           watch->now - last->polled_at >= (has_run ? POLL_SECONDS : IDLE_POLL_SECONDS) ||
           faulted >= POLL_BYTES ||
           EXCESS(stat->rss_bytes, last->readings->rss_bytes) >= POLL_BYTES;
}

bool sampling_interval_is_over(const struct watch *watch, const struct sampling *sampling)
{
    return sampling->is_crowded || (sampling->has_run && watch->now >= sampling->interval_due_at);
}

bool sampling_poll(struct watch *watch, struct watched *watched, uint64_t *peak)
{
    struct sampling *sampling = &watched->sampling;
    struct attachment *attachment = sampling->attachment;
    if (!attachment || !is_poll_due(watch, watched))
        return true;
    bool is_usable = attachment_tick(attachment);
    const struct tally *tally;
    attachment_lock(attachment);
    struct error *error = objects_current_tally(attachment, &tally);
    struct poll_reading reading = reading_of(watched, tally_bytes(tally));
    sampling->is_crowded = tally_new_stacks(tally) > MOST_NEW_STACKS;
    error_destroy(read_runs(watch, watched, tally));
    attachment_unlock(attachment);
    watch_complain(watch, watched, error);
    if (!is_usable && !watched->stat.dying)
        return false;

    if (is_usable)
        verify_runs(watched);
    uint64_t allocated = watched->status.allocated;
    take_counters(watched);
    sampling->has_run |= watched->status.allocated != allocated ||
                         reading.in_use != sampling->readings->in_use ||
                         watched->stat.cpu_ticks != sampling->cpu_ticks;
    /* The kernel knows a peak exactly, but only if it is the highest so far. */
    uint64_t highest = watched->stat.dying ? 0 : proc_highest_rss(watched->process.pid);
    uint64_t estimate = unseen_peak(watched, reading);
    if (highest > sampling->highest_rss)
        estimate = highest;
    *peak = MAX(*peak, highest ? MIN(estimate, highest) : estimate);
    sampling->highest_rss = MAX(sampling->highest_rss, highest);
    watched->status.live_bytes = reading.in_use;
    sampling->readings[1] = sampling->readings[0];
    sampling->readings[0] = reading;
    sampling->polled_at = watch->now;
    sampling->cpu_ticks = watched->stat.cpu_ticks;
    return is_usable;
}

const struct baseline *sampling_baseline(const struct sampling *sampling, double time)
{
    size_t index = 0;
    while (index < BASELINES - 1 && sampling->baselines[index].time > time)
        index++;
    return &sampling->baselines[index];
}

static struct error *keep_baseline(struct sampling *sampling, const struct profile *profile,
                                   double now)
{
    struct baseline reused = sampling->baselines[BASELINES - 1];
    memmove(sampling->baselines + 1, sampling->baselines, (BASELINES - 1) * sizeof(reused));
    reused.time = now;
    sampling->baselines[0] = reused;
    return baseline_take(sampling->baselines, profile);
}

static struct error *keep_profiles(struct watch *watch, struct watched *watched,
                                   const struct profile *profile)
{
    AUTO(running_total_deinit) struct running_total in_use = {0};
    TRY(running_total_add(&in_use, profile, TOTAL_IN_USE));
    pthread_mutex_lock(&watch->lock);
    SWAP(watched->profiles[WATCH_IN_USE], in_use);
    struct error *error =
        running_total_add(&watched->profiles[WATCH_ALLOCATED], profile, TOTAL_ALLOCATED);
    error_keep_first(&error, totals_add(watch, profile));
    pthread_mutex_unlock(&watch->lock);
    return error;
}

static struct error *find_causes(struct episode *episode, const struct profile *profile)
{
    struct incident *incident = &episode->incident;
    TRY(causes_add_recent(incident, profile));
    if (!profile->owned_bytes_counted)
        TRY(incident_warn(incident, "slots_only",
                          "malloc could not be hooked, so bytes are only those of heap slots."));
    if (profile->dropped)
        TRY(incident_warn(incident, "dropped",
                          "memattach fell behind and lost some samples, so the bytes of the causes "
                          "are uncertain."));
    uint64_t peak = counts_peak_bytes(&profile->totals);
    if (incident->sampled && peak <= episode->sampled_peak)
        return NULL;
    episode->sampled_peak = peak;
    incident->sampled = true;
    return causes_find(incident, profile, &episode->baseline);
}

static struct error *end_interval(struct watch *watch, struct watched *watched)
{
    AUTO(profile_release) struct profile *profile = NULL;
    struct sampling *sampling = &watched->sampling;
    TRY(attachment_profile(sampling->attachment, TALLY_WHOLE, true, &profile));
    sampling->readings[0].peak = 0;
    sampling->readings[1] = sampling->readings[0];
    sampling->has_run = false;
    watched->status.allocated_bytes += counts_allocated_bytes(&profile->totals);
    watched->status.dropped += profile->dropped;
    if (watched->episode.is_open)
        TRY(find_causes(&watched->episode, profile));
    /* The baselines must reach back to the start of any jump. */
    if (!sampling->is_crowded || watched->episode.is_open ||
        watch->now - sampling->baselines->time >= LEAST_INTERVAL)
        TRY(keep_baseline(sampling, profile, watch->now));
    sampling->is_crowded = false;
    return watch->options.keeps_profiles ? keep_profiles(watch, watched, profile) : NULL;
}

void sampling_end_interval(struct watch *watch, struct watched *watched)
{
    if (!watched->sampling.attachment)
        return;
    double start = clock_thread_cpu();
    watch_complain(watch, watched, end_interval(watch, watched));
    if (!watched->stat.dying) { /* a server changes its title after it starts */
        char command[sizeof(watched->status.command)];
        proc_read_command(watched->process.pid, watch->options.settings.strings, command,
                          sizeof(command));
        if (*command)
            memcpy(watched->status.command, command, sizeof(command));
    }
    malloc_trim(0);
    double length = (clock_thread_cpu() - start) * INTERVAL_TIME_DIVISOR;
    watched->sampling.interval_due_at =
        clock_now() + MIN(MAX(length, LEAST_INTERVAL), MOST_INTERVAL);
}
