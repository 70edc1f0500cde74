#include "memattach/analysis/past.h"
#include "memattach/base/clock.h"
#include "memattach/os/proc/ending.h"
#include "memattach/probes/probes.h"
#include "state.h"

#define SAMPLE_RATE 4096
#define SAMPLES_PER_SECOND 250
#define MOMENT_SECONDS 1.0
#define MOMENT_BYTES (2 << 20) /* a change of RSS that gets a moment at once */
#define LENDING_SECONDS 3.0    /* for the other memattach to attach in */
#define RECOVERY_SECONDS 60.0

void watch_complain(struct watch *watch, const struct watched *watched, struct error *error)
{
    notify_error(&watch->options.settings,
                 error_prefix(error, "process %d: ", watched->process.pid));
}

void watch_count(struct watch *watch, uint64_t *counter)
{
    pthread_mutex_lock(&watch->lock);
    ++*counter;
    pthread_mutex_unlock(&watch->lock);
}

static void publish(struct watch *watch, struct watched *watched)
{
    watched->status.is_attached = watched->sampling.attachment;
    pthread_mutex_lock(&watch->lock);
    watched->published = watched->status;
    pthread_mutex_unlock(&watch->lock);
}

static void add_moment(struct watch *watch, struct watched *watched, uint64_t peak)
{
    const struct watched_status *status = &watched->status;
    struct incident_moments *past = &watched->past;
    const struct incident_moment *last = past->count ? &past->items[past->count - 1] : NULL;
    if (last && watch->now - last->time < MOMENT_SECONDS && peak < last->rss_bytes + MOMENT_BYTES &&
        status->rss_bytes + MOMENT_BYTES > last->rss_bytes)
        return;
    struct incident_moment moment = {
        watch->now,        peak,        status->rss_bytes, status->live_bytes,
        status->allocated, status->gcs, status->major_gcs};
    /* So that a sudden rise does not seem to have begun at the moment before. */
    if (last && watch->now - last->time > 2 * WATCH_TICK_SECONDS &&
        peak >= last->rss_bytes + MOMENT_BYTES) {
        struct incident_moment before = *last;
        before.time = watch->now - WATCH_TICK_SECONDS;
        before.rss_bytes = before.least_rss_bytes;
        error_destroy(past_add(past, before));
    }
    error_destroy(past_add(past, moment));
}

static bool read_stat(struct watched *watched)
{
    struct proc_stat stat;
    if (!proc_read_stat(watched->process.pid, &stat) || stat.dying ||
        process_has_exited(&watched->process))
        return false;
    watched->stat = stat;
    if (stat.rss_bytes) /* it can be 0 right after an exec */
        watched->status.rss_bytes = stat.rss_bytes;
    return true;
}

static void destroy(struct watched *watched)
{
    for (size_t i = 0; i < WATCH_PROFILES; i++)
        running_total_deinit(&watched->profiles[i]);
    vec_deinit(&watched->past);
    process_close(&watched->process);
    free(watched);
}

struct error *watch_add(struct watch *watch, struct process *process)
{
    struct watched *watched = calloc(1, sizeof(*watched));
    if (!watched)
        return error_no_memory();
    SWAP(watched->process, *process);
    struct watched_status *status = &watched->status;
    pid_t pid = status->pid = watched->process.pid;
    (void)proc_read_stat(pid, &watched->stat);
    status->rss_bytes = watched->stat.rss_bytes;
    watched->started_at = watch->has_started ? watch->now : watched->stat.started_by;
    status->watched_since = clock_wall();
    proc_read_command(pid, watch->options.settings.strings, status->command,
                      sizeof(status->command));
    cgroup_find(&watched->cgroup, pid, "memory");
    (void)snprintf(status->cgroup, sizeof(status->cgroup), "%s",
                   watched->cgroup.folder + watched->cgroup.mount_length);
    watched->published = *status;
    watched->profiles[WATCH_ALLOCATED].is_small = true; /* stores scrape the sum of all */

    pthread_mutex_lock(&watch->lock);
    struct error *error = VEC_RESERVE(&watched->past, 1);
    if (!error)
        error = VEC_PUSH(&watch->processes, watched);
    pthread_mutex_unlock(&watch->lock);
    if (error) {
        destroy(watched);
        return error;
    }
    (void)sampling_attach(watch, watched);
    (void)read_stat(watched); /* with our own pages */
    limits_read(watch, watched, true);
    add_moment(watch, watched, status->rss_bytes);
    publish(watch, watched);
    return NULL;
}

static void let_go(struct watch *watch, struct watched *watched)
{
    episode_close(watch, watched);
    sampling_let_go(watch, watched);
}

static void forget(struct watch *watch, size_t index)
{
    struct watched *watched = watch->processes.items[index];
    if (watch->leak_check.watched == watched)
        growth_follow(watch, true);
    let_go(watch, watched);
    pthread_mutex_lock(&watch->lock);
    memmove(&watch->processes.items[index], &watch->processes.items[index + 1],
            (--watch->processes.count - index) * sizeof(struct watched *));
    pthread_mutex_unlock(&watch->lock);
    destroy(watched);
}

/* The ring outlives the process, and tells how far it got. */
static void see_end(struct watch *watch, struct watched *watched)
{
    bool out_of_memory = false;
    int signal = limits_killing_signal(watch, watched, &out_of_memory);
    uint64_t peak = watched->status.rss_bytes;
    watched->stat.dying = true;
    (void)sampling_poll(watch, watched, &peak);
    add_moment(watch, watched, peak);
    if (signal) {
        episode_escalate(watch, watched, TRIGGER_KILLED, peak);
        watched->episode.incident.signal = (uint32_t)signal;
        watched->episode.incident.out_of_memory = out_of_memory;
        episode_close(watch, watched);
    }
    roster_scan(watch); /* it may have forked just before it ended */
}

/* These two are false if the process is to be watched no more. */

static bool obey_request(struct watch *watch, struct watched *watched,
                         enum profiler_request request)
{
    let_go(watch, watched);
    NOTIFY(watch,
           request == REQUEST_YIELD ? "stepping aside while another memattach uses process %d"
                                    : "process %d was detached, and is watched no more",
           watched->process.pid);
    watched->is_lent = true;
    watched->attach_due_at = clock_now() + LENDING_SECONDS;
    return request == REQUEST_YIELD;
}

static bool give_up_attachment(struct watch *watch, struct watched *watched)
{
    episode_close(watch, watched);
    if (sampling_let_go(watch, watched) == PROFILE_EXECED) {
        roster_reconsider(watch, watched->process.pid);
        return false;
    }
    watched->attach_due_at = clock_now() + RECOVERY_SECONDS;
    return true;
}

static bool look_at(struct watch *watch, struct watched *watched)
{
    struct attachment *attachment = watched->sampling.attachment;
    bool is_alive = read_stat(watched);
    uint64_t peak = watched->status.rss_bytes;
    bool is_usable = !is_alive || sampling_poll(watch, watched, &peak);
    if (!is_alive || (!is_usable && !read_stat(watched))) {
        see_end(watch, watched);
        return false;
    }
    add_moment(watch, watched, peak);
    limits_read(watch, watched, false);
    episode_advance(watch, watched, peak);
    if (attachment && attachment_request(attachment))
        return obey_request(watch, watched, attachment_request(attachment));
    if (!is_usable)
        return give_up_attachment(watch, watched);

    if (sampling_interval_is_over(watch, &watched->sampling))
        sampling_end_interval(watch, watched);
    if (!attachment && !watched->episode.is_open && watch->leak_check.watched != watched &&
        !sampling_attach(watch, watched)) {
        roster_reconsider(watch, watched->process.pid);
        return false;
    }
    if (!watched->episode.is_open)
        parts_measure(watch, watched, false);
    growth_look(watch, watched);
    return true;
}

bool watch_tick(struct watch *watch)
{
    tracee_release_stragglers();
    for (size_t i = watch->processes.count; i--;) {
        watch->now = clock_now();
        if (look_at(watch, watch->processes.items[i]))
            publish(watch, watch->processes.items[i]);
        else
            forget(watch, i);
    }
    watch->now = clock_now();
    growth_follow(watch, false);
    if (watch->now >= watch->scan_due_at)
        roster_scan(watch);
    return watch->processes.count || roster_expects_more(watch);
}

struct error *watch_start(struct watch **started, const struct watch_options *options)
{
    struct watch *watch = *started = calloc(1, sizeof(*watch));
    if (!watch)
        return error_no_memory();
    pthread_mutex_init(&watch->lock, NULL);
    watch->options = *options;
    struct settings *settings = &watch->options.settings;
    memset(settings->probes, 0, sizeof(settings->probes));
    settings->probes[0].ops = &objects_probe;
    settings->probes[1].ops = &context_probe;
    settings->probes[2].ops = &sizes_probe;
    settings->sample_rate = SAMPLE_RATE;
    settings->samples_per_second = SAMPLES_PER_SECOND;
    settings->stack_rate = 1;
    settings->thins_stacks = false;
    settings->samples_refills = true;
    settings->reads_pss = false;
    settings->keeps_watch = true;
    settings->subprocesses |= options->all;
    (void)oom_kills_on_machine(&watch->machine_oom_kills);
    TRY(session_create(&watch->session, settings));
    watch->now = clock_now();
    TRY(roster_start(watch));
    watch->has_started = true;
    return NULL;
}

struct error *watch_finish(struct watch *watch)
{
    watch->is_ending = true;
    if (watch->has_started)
        (void)watch_tick(watch); /* something may have happened since the last one */
    watch->has_started = false;
    while (watch->processes.count)
        forget(watch, watch->processes.count - 1);
    struct error *unrestored = watch->unrestored;
    watch->unrestored = NULL;
    return unrestored;
}

void watch_release(struct watch **released)
{
    struct watch *watch = *released;
    if (!watch)
        return;
    notify_error(&watch->options.settings, watch_finish(watch));
    session_release(&watch->session);
    vec_deinit(&watch->processes);
    vec_deinit(&watch->family);
    vec_deinit(&watch->totals.contexts);
    running_total_deinit(&watch->allocated);
    pthread_mutex_destroy(&watch->lock);
    free(watch);
    *released = NULL;
}
