#include "memattach/leaks/evidence.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/leaks/capture.h"
#include "memattach/os/proc/headroom.h"
#include "survivors.h"

#include <string.h>

#define INTERVALS (TREND_MOST_READINGS - 1)
#define OPEN_ENDED_SPACING 2.5
#define LEAST_SPACING 0.25
#define MOST_FAILURES 2
#define OVERTIME_SECONDS 30

static void trail_deinit(struct trail *trail)
{
    for (size_t i = 0; i < COUNT_OF(trail->readings); i++)
        census_deinit(&trail->readings[i].census);
    trail->count = 0;
    block_log_deinit(&trail->blocks);
}

void evidence_deinit(struct evidence *evidence)
{
    VEC_EACH (trail, &evidence->trails)
        trail_deinit(trail);
    vec_deinit(&evidence->trails);
    paths_deinit(&evidence->paths);
}

static struct error *find_trail(struct evidence *evidence, const struct attachment *attachment,
                                struct trail **found)
{
    VEC_EACH (trail, &evidence->trails)
        if (trail->pid == attachment->process.pid && trail->attached == attachment->attached.time) {
            *found = trail;
            return NULL;
        }
    struct proc_stat stat = {0};
    (void)proc_read_stat(attachment->process.pid, &stat);
    TRY(VEC_PUSH(&evidence->trails,
                 (struct trail){.pid = attachment->process.pid,
                                .parent = stat.parent,
                                .attached = attachment->attached.time,
                                .by_profile = evidence->no_snapshot,
                                .major_gcs = attachment->attached.counters.major_gcs}));
    *found = &evidence->trails.items[evidence->trails.count - 1];
    memcpy((*found)->command, attachment->command, sizeof((*found)->command));
    return NULL;
}

static struct reading *begin_reading(struct trail *trail, const struct attachment *attachment)
{
    struct reading *reading = &trail->readings[trail->count];
    census_deinit(&reading->census);
    trail->allocated = attachment->latest.facts.allocations * attachment->settings.sample_rate;
    *reading = (struct reading){clock_now(), trail->allocated,
                                .anon_bytes = process_footprint(trail->pid).private_bytes};
    rss_log_add(&trail->rss, reading->time, reading->anon_bytes, attachment->latest.counters.gcs);
    return reading;
}

/* With one too many, the reading goes that leaves the smallest gap. */
static void keep_reading(struct trail *trail)
{
    struct reading *readings = trail->readings;
    if (++trail->count <= TREND_MOST_READINGS)
        return;
    size_t spare = 1;
    for (size_t i = 2; i + 1 < trail->count; i++)
        if (readings[i + 1].time - readings[i - 1].time <
            readings[spare + 1].time - readings[spare - 1].time)
            spare = i;
    census_deinit(&readings[spare].census);
    memmove(&readings[spare], &readings[spare + 1], (--trail->count - spare) * sizeof(*readings));
    readings[trail->count] = (struct reading){0};
}

static bool may_go_on(const struct evidence *evidence)
{
    const struct snapshot_options *options = &evidence->snapshot;
    return !options->keep_going || options->keep_going(options->context);
}

static void note_failure(const struct evidence *evidence, struct trail *trail,
                         const struct attachment *attachment, struct error *error)
{
    if (error->kind != ERROR_GONE && may_go_on(evidence)) {
        trail->by_profile = ++trail->failures >= MOST_FAILURES && !trail->count;
        attachment->settings.notify("%s%s", error->message,
                                    trail->by_profile ? ". Going on with the profile alone" : "");
    }
    error_destroy(error);
}

static struct error *take_snapshot(struct evidence *evidence, struct trail *trail,
                                   struct attachment *attachment)
{
    AUTO(heap_deinit) struct heap heap = {0};
    struct snapshot_result result;
    struct reading *reading = begin_reading(trail, attachment);
    struct error *error =
        capture_heap(&attachment->process, attachment, &evidence->snapshot, &heap, &result);
    if (error) {
        note_failure(evidence, trail, attachment, error);
        return NULL;
    }
    reading->time = result.time;
    trail->snapshots++;
    trail->longest_pause = MAX(trail->longest_pause, result.pause_seconds);
    TRY(census_take(&reading->census, &evidence->paths, &heap));
    keep_reading(trail);
    return NULL;
}

static void ask_for_major(struct trail *trail, struct attachment *attachment)
{
    if (trail->cannot_collect || trail->forced_gc.stage != FORCED_GC_NONE)
        return;
    struct error *error = forced_gc_start(&trail->forced_gc, attachment);
    trail->cannot_collect = error;
    if (error)
        attachment->settings.notify("%s", error->message);
    error_destroy(error);
}

static struct error *read_blocks(struct evidence *evidence, struct trail *trail,
                                 struct attachment *attachment)
{
    AUTO(profile_release) struct profile *profile = NULL;
    const char *path = attachment->plan.ruby.path, *slash = strrchr(path, '/');
    (void)snprintf(trail->blocks.ruby_library, sizeof(trail->blocks.ruby_library), "%s",
                   slash ? slash + 1 : path);
    TRY(attachment_profile(attachment, TALLY_SITES, false, &profile));
    const struct ruby_counters *counters = &attachment->latest.counters;
    struct block_reading reading = {clock_now(), .gcs = counters->gcs,
                                    .major_gcs = counters->major_gcs};
    return block_log_add(&trail->blocks, &evidence->paths.texts, reading, profile->native);
}

static double spacing(const struct evidence *evidence)
{
    if (evidence->duration > 0)
        return MAX(evidence->duration / INTERVALS, LEAST_SPACING);
    return MAX((clock_now() - evidence->started) / INTERVALS, OPEN_ENDED_SPACING);
}

static struct error *take_round(struct evidence *evidence)
{
    /* Even steps could fall in time with a job that runs on a timer, and hide its swings. */
    static const double jitter[INTERVALS] = {0, -0.12, 0.16, -0.05, 0.2, -0.18, 0.08, -0.1};
    double start = clock_now();
    for (size_t i = 0; i < session_count(evidence->session) && may_go_on(evidence); i++) {
        struct attachment *attachment = session_attachment(evidence->session, i);
        struct trail *trail = NULL;
        TRY(find_trail(evidence, attachment, &trail));
        if (attachment->settings.native)
            TRY(read_blocks(evidence, trail, attachment));
        if (!trail->by_profile && attachment_tick(attachment))
            TRY(take_snapshot(evidence, trail, attachment));
        if (trail->by_profile && attachment->settings.gc)
            ask_for_major(trail, attachment);
    }
    double now = clock_now(), step = spacing(evidence);
    size_t next = ++evidence->rounds;
    double due = evidence->duration > 0
                     ? evidence->started + step * ((double)next + jitter[next % INTERVALS])
                     : start + step;
    /* Snapshots take the machine's CPU, so they rest for at least half as long as they ran. */
    evidence->next_round = MAX(due, MAX(now + (now - start) / 2, start + step / 2));
    evidence->last_round = now;
    return NULL;
}

/* Ruby sweeps lazily, so what a major GC found dead has gone only when the next GC starts. */
static struct error *read_after_major(struct evidence *evidence, struct trail *trail,
                                      struct attachment *attachment)
{
    const struct ruby_counters *counters = &attachment->latest.counters;
    if (counters->major_gcs != trail->major_gcs && !trail->major_is_unread) {
        trail->gcs_at_major = counters->gcs;
        trail->major_is_unread = true;
    }
    trail->major_gcs = counters->major_gcs;
    if (!trail->major_is_unread || counters->gcs == trail->gcs_at_major)
        return NULL;
    trail->major_is_unread = false;
    if (trail->count &&
        clock_now() - trail->readings[trail->count - 1].time < spacing(evidence) / 4)
        return NULL;
    TRY(survivors_take(&begin_reading(trail, attachment)->census, &evidence->paths, attachment));
    keep_reading(trail);
    return NULL;
}

static void forget_passing(struct evidence *evidence, double now)
{
    size_t kept = 0;
    VEC_EACH (trail, &evidence->trails) {
        bool is_first = trail == evidence->trails.items;
        if (is_first || trail->last_seen == now || trail->count >= TREND_LEAST_READINGS) {
            evidence->trails.items[kept++] = *trail;
        } else {
            trail_deinit(trail);
            evidence->passing++;
        }
    }
    evidence->trails.count = kept;
}

struct error *evidence_gather(struct evidence *evidence)
{
    double now = clock_now();
    if (!evidence->rounds)
        evidence->started = now;
    for (size_t i = 0; i < session_count(evidence->session); i++) {
        struct attachment *attachment = session_attachment(evidence->session, i);
        struct trail *trail = NULL;
        TRY(find_trail(evidence, attachment, &trail));
        trail->last_seen = now;
        trail->allocated = attachment->latest.facts.allocations * attachment->settings.sample_rate;
        rss_log_add(&trail->rss, now, process_footprint(trail->pid).private_bytes,
                    attachment->latest.counters.gcs);
        if (trail->by_profile)
            TRY(read_after_major(evidence, trail, attachment));
        forced_gc_advance(&trail->forced_gc, attachment);
    }
    forget_passing(evidence, now);
    return now < evidence->next_round ? NULL : take_round(evidence);
}

bool evidence_needs_overtime(const struct evidence *evidence)
{
    double overtime = clock_now() - evidence->started - evidence->duration;
    bool takes_snapshots = false;
    VEC_EACH (trail, &evidence->trails)
        takes_snapshots |= !trail->by_profile;
    if (!takes_snapshots || evidence->duration < TREND_ENOUGH_READINGS * LEAST_SPACING)
        return false;
    return evidence->rounds <
           (overtime < OVERTIME_SECONDS ? TREND_ENOUGH_READINGS : TREND_LEAST_READINGS);
}

struct error *evidence_conclude(struct evidence *evidence)
{
    bool fresh = clock_now() - evidence->last_round < spacing(evidence) / 4;
    for (size_t i = 0; i < session_count(evidence->session); i++) {
        struct attachment *attachment = session_attachment(evidence->session, i);
        struct trail *trail = NULL;
        TRY(find_trail(evidence, attachment, &trail));
        forced_gc_withdraw(&trail->forced_gc, attachment);
        trail->cannot_collect = true; /* its GC would come too late */
    }
    return fresh ? NULL : take_round(evidence);
}
