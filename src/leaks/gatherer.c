#include "memattach/leaks/gatherer.h"
#include "appends.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/probes/probes.h"
#include "survivors.h"

#include <string.h>

#define INTERVALS (TREND_MOST_READINGS - 1)
#define OPEN_ENDED_SPACING 2.5
#define LEAST_SPACING 0.25
#define MOST_FAILURES 2
#define OVERTIME_SECONDS 30

void gatherer_deinit(struct gatherer *gatherer)
{
    evidence_deinit(&gatherer->evidence);
    vec_deinit(&gatherer->processes);
}

static struct gathering *state_of(const struct gatherer *gatherer, const struct series *series)
{
    return &gatherer->processes.items[series - gatherer->evidence.series.items];
}

static struct error *find_series(struct gatherer *gatherer, const struct attachment *attachment,
                                 struct series **found)
{
    const struct attachment_status *status = attachment_status(attachment);
    pid_t pid = attachment_process(attachment)->pid;
    VEC_EACH (series, &gatherer->evidence.series) {
        *found = series;
        if (series->pid == pid && series->attached == status->attached.time)
            return NULL;
    }
    struct proc_stat stat = {0};
    (void)proc_read_stat(pid, &stat);
    TRY(VEC_PUSH(&gatherer->evidence.series,
                 (struct series){.pid = pid,
                                 .parent = stat.parent,
                                 .started = stat.started_by,
                                 .attached = status->attached.time,
                                 .follows_malloc = attachment_probe(attachment, &malloc_probe),
                                 .by_profile = gatherer->evidence.no_snapshot}));
    *found = &gatherer->evidence.series.items[gatherer->evidence.series.count - 1];
    memcpy((*found)->command, status->command, sizeof((*found)->command));
    const char *path = attachment_vm(attachment)->ruby->path, *slash = strrchr(path, '/');
    (void)snprintf((*found)->ruby_library, sizeof((*found)->ruby_library), "%s",
                   slash ? slash + 1 : path);
    return VEC_PUSH(&gatherer->processes,
                    (struct gathering){.major_gcs = status->attached.counters.major_gcs});
}

static struct reading *begin_reading(struct series *series, const struct attachment *attachment)
{
    struct reading *reading = &series->readings[series->count];
    reading_deinit(reading);
    *reading = (struct reading){.at = moment_of(attachment)};
    series->allocated = reading->at.allocated;
    return reading;
}

static bool may_go_on(const struct gatherer *gatherer)
{
    const struct snapshot_options *options = &gatherer->snapshot;
    return !options->keep_going || options->keep_going(options->context);
}

static void note_failure(const struct gatherer *gatherer, struct series *series,
                         const struct attachment *attachment, struct error *error)
{
    if (error->kind != ERROR_GONE && may_go_on(gatherer)) {
        series->by_profile =
            ++state_of(gatherer, series)->failed_snapshots >= MOST_FAILURES && !series->count;
        attachment_settings(attachment)
            ->notify("%s%s", error->message,
                     series->by_profile ? ". Continuing without snapshots" : "");
    }
    error_destroy(error);
}

static struct error *take_snapshot(struct gatherer *gatherer, struct series *series,
                                   struct attachment *attachment)
{
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(live_list_deinit) struct live_list blocks = {0};
    struct snapshot_result result;
    memory_begin(series, attachment, &blocks);
    struct reading *reading = begin_reading(series, attachment);
    struct error *error = capture_heap(attachment_process(attachment), attachment,
                                       &gatherer->snapshot, &heap, &result);
    if (error) {
        note_failure(gatherer, series, attachment, error);
        return NULL;
    }
    reading->at.time = result.time;
    series->snapshots++;
    series->longest_pause = MAX(series->longest_pause, result.pause_seconds);
    struct paths *paths = &gatherer->evidence.paths;
    AUTO_FREE uint32_t *path_of_node = NULL;
    TRY(paths_assign(paths, &heap, &path_of_node));
    TRY(census_init(&reading->census, paths, &heap, path_of_node));
    struct fresh_snapshot snapshot = {&heap, path_of_node, reading};
    memory_finish(series, paths, attachment, &blocks, &snapshot);
    series_keep_reading(series);
    TRY(appends_collect(series, paths, attachment));
    return appends_choose(series, paths, attachment, &snapshot);
}

static struct error *read_without_snapshot(struct gatherer *gatherer, struct series *series,
                                           struct attachment *attachment)
{
    AUTO(live_list_deinit) struct live_list blocks = {0};
    memory_begin(series, attachment, &blocks);
    memory_finish(series, &gatherer->evidence.paths, attachment, &blocks, NULL);
    return appends_choose(series, &gatherer->evidence.paths, attachment, NULL);
}

static void ask_for_major(struct gathering *state, struct attachment *attachment)
{
    if (state->cannot_force_gc || state->forced_gc.stage != FORCED_GC_NONE)
        return;
    struct error *error = forced_gc_start(&state->forced_gc, attachment);
    state->cannot_force_gc = error;
    notify_error(attachment_settings(attachment), error);
}

static double spacing(const struct gatherer *gatherer)
{
    if (gatherer->duration > 0)
        return MAX(gatherer->duration / INTERVALS, LEAST_SPACING);
    return MAX((clock_now() - gatherer->evidence.started) / INTERVALS, OPEN_ENDED_SPACING);
}

static struct error *take_round(struct gatherer *gatherer)
{
    /* Even steps could stay in phase with a job that runs on a timer, and hide its swings. */
    static const double jitter[INTERVALS] = {0, -0.12, 0.16, -0.05, 0.2, -0.18, 0.08, -0.1};
    double start = clock_now();
    for (size_t i = 0; i < session_count(gatherer->session) && may_go_on(gatherer); i++) {
        struct attachment *attachment = session_attachment(gatherer->session, i);
        struct series *series = NULL;
        TRY(find_series(gatherer, attachment, &series));
        if (!series->by_profile && attachment_tick(attachment))
            TRY(take_snapshot(gatherer, series, attachment));
        if (series->by_profile && attachment_tick(attachment))
            TRY(read_without_snapshot(gatherer, series, attachment));
        if (series->by_profile && attachment_settings(attachment)->gc)
            ask_for_major(state_of(gatherer, series), attachment);
    }
    double now = clock_now(), step = spacing(gatherer);
    size_t next = ++gatherer->rounds;
    double due = gatherer->duration > 0
                     ? gatherer->evidence.started + step * ((double)next + jitter[next % INTERVALS])
                     : start + step;
    /* Snapshots take the machine's CPU, so they rest for at least half as long as they ran. */
    gatherer->next_round = MAX(due, MAX(now + (now - start) / 2, start + step / 2));
    gatherer->last_round = now;
    return NULL;
}

/* Ruby sweeps lazily, so what a major GC found dead has gone only when the next GC starts. */
static struct error *read_after_major(struct gatherer *gatherer, struct series *series,
                                      struct attachment *attachment)
{
    struct gathering *state = state_of(gatherer, series);
    const struct ruby_counters *counters = &attachment_status(attachment)->latest.counters;
    if (counters->major_gcs != state->major_gcs && !state->major_is_unread) {
        state->gcs_at_major = counters->gcs;
        state->major_is_unread = true;
    }
    state->major_gcs = counters->major_gcs;
    if (!state->major_is_unread || counters->gcs == state->gcs_at_major)
        return NULL;
    state->major_is_unread = false;
    if (series->count &&
        clock_now() - series->readings[series->count - 1].at.time < spacing(gatherer) / 4)
        return NULL;
    TRY(survivors_take(&begin_reading(series, attachment)->census, &gatherer->evidence.paths,
                       attachment));
    series_keep_reading(series);
    return NULL;
}

static void forget_short_lived(struct gatherer *gatherer, double now)
{
    size_t kept = 0;
    VEC_EACH (series, &gatherer->evidence.series) {
        bool is_first = series == gatherer->evidence.series.items;
        if (is_first || series->last_seen == now || series->count >= TREND_LEAST_READINGS) {
            gatherer->processes.items[kept] = *state_of(gatherer, series);
            gatherer->evidence.series.items[kept++] = *series;
        } else {
            series_deinit(series);
            gatherer->evidence.short_lived++;
        }
    }
    gatherer->evidence.series.count = gatherer->processes.count = kept;
}

struct error *gatherer_tick(struct gatherer *gatherer)
{
    double now = clock_now();
    if (!gatherer->rounds)
        gatherer->evidence.started = now;
    for (size_t i = 0; i < session_count(gatherer->session); i++) {
        struct attachment *attachment = session_attachment(gatherer->session, i);
        struct series *series = NULL;
        TRY(find_series(gatherer, attachment, &series));
        series->last_seen = now;
        series->allocated = attachment_status(attachment)->latest.allocated;
        TRY(appends_collect(series, &gatherer->evidence.paths, attachment));
        if (series->by_profile)
            TRY(read_after_major(gatherer, series, attachment));
        forced_gc_advance(&state_of(gatherer, series)->forced_gc, attachment);
    }
    forget_short_lived(gatherer, now);
    return now < gatherer->next_round ? NULL : take_round(gatherer);
}

bool gatherer_needs_overtime(const struct gatherer *gatherer)
{
    double overtime = clock_now() - gatherer->evidence.started - gatherer->duration;
    bool takes_snapshots = false;
    VEC_EACH (series, &gatherer->evidence.series)
        takes_snapshots |= !series->by_profile;
    if (!takes_snapshots || gatherer->duration < TREND_ENOUGH_READINGS * LEAST_SPACING)
        return false;
    return gatherer->rounds <
           (overtime < OVERTIME_SECONDS ? TREND_ENOUGH_READINGS : TREND_LEAST_READINGS);
}

struct error *gatherer_finish(struct gatherer *gatherer)
{
    bool fresh = clock_now() - gatherer->last_round < spacing(gatherer) / 4;
    for (size_t i = 0; i < session_count(gatherer->session); i++) {
        struct attachment *attachment = session_attachment(gatherer->session, i);
        struct series *series = NULL;
        TRY(find_series(gatherer, attachment, &series));
        struct gathering *state = state_of(gatherer, series);
        forced_gc_withdraw(&state->forced_gc, attachment);
        state->cannot_force_gc = true; /* its GC would come too late */
    }
    return fresh ? NULL : take_round(gatherer);
}
