/* Follows one rise of RSS from its start to its end, so that it makes one incident. That is saved
 * early, since the process or memattach may not survive it, and again as it goes on. */
#include "memattach/analysis/past.h"
#include "memattach/base/clock.h"
#include "state.h"

#define STEPS_PER_JUMP 16
#define LEAST_STEP (UINT64_C(1) << 20)
/* A rise has ended after half as long again without a step, within these bounds. */
#define LEAST_SETTLING_SECONDS 2.0
#define MOST_SETTLING_SECONDS 20.0
#define SAVE_SECONDS 30.0
#define LONGEST_WAIT_FOR_RUN 600.0
#define PAST_SECONDS 600.0
#define RECENT_RISE_DIVISOR 10
#define MOST_UNDER_WAY 50
#define BORROWER_BYTES (UINT64_C(54) << 20) /* the most that another memattach maps */

static uint64_t jump_from(const struct watch *watch, uint64_t floor)
{
    return watch->options.jump_bytes ? watch->options.jump_bytes : past_usual_jump(floor);
}

static struct incident_moment recent_start(const struct watch *watch, const struct watched *watched,
                                           uint64_t peak)
{
    return past_start_of_rise(&watched->past, MAX(watch->now - JUMP_SECONDS, watched->calm_since),
                              peak);
}

static void start_at(struct watch *watch, struct watched *watched, struct incident_moment start,
                     const struct baseline *baseline)
{
    struct episode *episode = &watched->episode;
    episode->start = start;
    episode->sampled_peak = 0;
    episode->incident.rss_before_bytes = start.least_rss_bytes;
    episode->incident.memory_before =
        watched->parts_at <= start.time ? watched->status.memory : watched->earlier_parts;
    watch_complain(watch, watched, baseline_copy(&episode->baseline, baseline));
}

static void open_episode(struct watch *watch, struct watched *watched, struct incident_moment start,
                         const struct baseline *baseline)
{
    watched->episode = (struct episode){
        .is_open = true,
        .incident = {.trigger = TRIGGER_JUMP, .time = clock_wall()},
        .step = MAX(jump_from(watch, start.least_rss_bytes) / STEPS_PER_JUMP, LEAST_STEP),
        .judged_at = watch->now};
    start_at(watch, watched, start, baseline);
}

/* A jump may come on top of a slow rise, which is then no part of it. */
static void drop_slow_start(struct watch *watch, struct watched *watched, uint64_t peak)
{
    struct episode *episode = &watched->episode;
    struct incident_moment knee = past_knee(&watched->past, episode->start);
    if (!episode->counted_trigger && knee.time > episode->start.time &&
        peak >= knee.least_rss_bytes + jump_from(watch, knee.least_rss_bytes)) {
        start_at(watch, watched, knee, sampling_baseline(&watched->sampling, knee.time));
        episode->incident.time = clock_wall();
    }
}

static uint64_t bytes_under_way(const struct sampling *sampling)
{
    uint64_t bytes = 0;
    VEC_EACH (sighting, &sampling->runs)
        bytes += sighting->is_under_way ? sighting->run.live_bytes : 0;
    return bytes;
}

static struct error *note_runs(const struct watch *watch, struct watched *watched)
{
    struct episode *episode = &watched->episode;
    struct incident *incident = &episode->incident;
    uint64_t most = episode->step;
    episode->runs_bytes = bytes_under_way(&watched->sampling);
    incident->under_way.count = episode->main_run = 0;
    VEC_EACH (sighting, &watched->sampling.runs) {
        const struct known_run *known = &sighting->run;
        struct incident_run run = {NULL, known->is_job, known->live_bytes,
                                   watch->now - sighting->since};
        if (!sighting->is_under_way)
            continue;
        TRY(incident_text(incident, known->name, &run.name));
        TRY(VEC_PUSH(&incident->under_way, run));
        if (known->live_bytes > most) {
            most = known->live_bytes;
            episode->main_run = (uint32_t)(sighting - watched->sampling.runs.items) + 1;
            episode->main_serial = known->serial;
        }
    }
    incident_sort_runs(&incident->under_way, MOST_UNDER_WAY);
    return NULL;
}

/* RSS can creep on after the request that raised it has ended, so the runs are those of the moment
 * when runs had the most. If none ever has much, they are those of the last step. */
static void note_peak(struct watch *watch, struct watched *watched, uint64_t peak)
{
    struct episode *episode = &watched->episode;
    struct incident *incident = &episode->incident;
    bool is_step = !episode->marked_bytes || peak >= episode->marked_bytes + episode->step ||
                   episode->is_urgent;
    incident->rss_peak_bytes = MAX(incident->rss_peak_bytes, peak);
    if (is_step) {
        drop_slow_start(watch, watched, peak);
        episode->marked_bytes = incident->rss_peak_bytes;
        episode->marked_at = watch->now;
        incident->rise_seconds = watch->now - episode->start.time;
    }
    if (incident->trigger == TRIGGER_KILLED || (is_step && episode->runs_bytes < episode->step) ||
        bytes_under_way(&watched->sampling) > MAX(episode->runs_bytes, episode->step))
        watch_complain(watch, watched, note_runs(watch, watched));
}

static bool is_warm_up(const struct watched *watched)
{
    const struct episode *episode = &watched->episode;
    uint64_t before = episode->start.allocated;
    return episode->incident.trigger == TRIGGER_JUMP && !episode->counted_trigger &&
           causes_are_warm_up(&episode->incident,
                              (struct maturity){episode->start.time - watched->started_at, before,
                                                watched->status.allocated - before});
}

static void note_limit(const struct watch *watch, struct watched *watched)
{
    struct incident *incident = &watched->episode.incident;
    bool is_of_rss = incident->trigger == TRIGGER_LIMIT && watch->options.limit.rss_bytes;
    incident->limit_bytes =
        is_of_rss ? watch->options.limit.rss_bytes : watched->status.cgroup_limit_bytes;
    incident->cgroup_used_bytes = is_of_rss ? 0 : watched->status.cgroup_used_bytes;
}

/* Decides whether the episode is an incident so far, and saves it if so. */
static void judge(struct watch *watch, struct watched *watched)
{
    struct episode *episode = &watched->episode;
    struct incident *incident = &episode->incident;
    bool was_urgent = episode->is_urgent;
    episode->is_urgent = false;
    episode->judged_at = watch->now;
    episode->judged_peak = episode->marked_bytes;
    sampling_end_interval(watch, watched);
    incident->rss_after_bytes = watched->status.rss_bytes;
    if (is_warm_up(watched))
        return;

    bool is_news = episode->counted_trigger != (int)incident->trigger + 1;
    episode->counted_trigger = (int)incident->trigger + 1;
    if (is_news)
        count_incident(watch, watched, incident->trigger);
    if (!episode->name && !(is_news && admit_incident(watch, watched, incident)))
        return;
    if (is_news && incident->trigger >= TRIGGER_LIMIT)
        note_limit(watch, watched);
    if (!was_urgent)
        parts_measure(watch, watched, true);
    incident->memory_after =
        watched->parts_at >= episode->marked_at ? watched->status.memory : (struct memory_parts){0};
    incident->rss_after_bytes = watched->stat.dying ? 0 : incident->rss_after_bytes;
    struct error *error = describe_process(incident, watched, episode->start.time - PAST_SECONDS);
    if (error)
        watch_complain(watch, watched, error);
    else
        save_incident(watch, incident, &episode->name, is_news);
}

static bool has_more_to_tell(const struct episode *episode)
{
    return episode->is_urgent || episode->marked_bytes > episode->judged_peak;
}

void episode_close(struct watch *watch, struct watched *watched)
{
    struct episode *episode = &watched->episode;
    if (!episode->is_open)
        return;
    if (has_more_to_tell(episode))
        judge(watch, watched);
    incident_deinit(&episode->incident);
    baseline_deinit(&episode->baseline);
    free(episode->name);
    *episode = (struct episode){0};
    watched->calm_since = watch->now;
}

static bool has_fallen(const struct watched *watched, uint64_t rss_bytes)
{
    const struct incident *incident = &watched->episode.incident;
    return rss_bytes < incident->rss_before_bytes + incident_rise(incident) / 2;
}

/* Without a recent rise to explain, the causes are of all that came since the attach. */
void episode_escalate(struct watch *watch, struct watched *watched, enum trigger trigger,
                      uint64_t peak)
{
    struct episode *episode = &watched->episode;
    if (episode->is_open && has_fallen(watched, peak))
        episode_close(watch, watched);
    if (!episode->is_open) {
        struct incident_moment start =
            past_start_of_rise(&watched->past, watch->now - JUMP_SECONDS, peak);
        if (EXCESS(peak, start.least_rss_bytes) > peak / RECENT_RISE_DIVISOR)
            open_episode(watch, watched, start, sampling_baseline(&watched->sampling, start.time));
        else
            open_episode(watch, watched, past_start_of_rise(&watched->past, 0, peak),
                         &(struct baseline){0});
    }
    episode->is_urgent = trigger > episode->incident.trigger;
    episode->incident.trigger = MAX(episode->incident.trigger, trigger);
    note_peak(watch, watched, peak);
}

/* A job that rises in several steps makes one jump. */
static bool awaits_main_run(const struct watch *watch, const struct watched *watched)
{
    const struct episode *episode = &watched->episode;
    if (!episode->main_run || episode->main_run > watched->sampling.runs.count)
        return false;
    const struct sighting *sighting = &watched->sampling.runs.items[episode->main_run - 1];
    return sighting->is_under_way && sighting->run.serial == episode->main_serial &&
           episode->runs_bytes > incident_rise(&episode->incident) / 4 &&
           watch->now - episode->marked_at < LONGEST_WAIT_FOR_RUN;
}

void episode_advance(struct watch *watch, struct watched *watched, uint64_t peak)
{
    struct episode *episode = &watched->episode;
    if (!episode->is_open) {
        struct incident_moment start = recent_start(watch, watched, peak);
        uint64_t not_its_own = watched->is_lent ? BORROWER_BYTES : 0;
        if (peak >= start.least_rss_bytes + jump_from(watch, start.least_rss_bytes) + not_its_own)
            open_episode(watch, watched, start, sampling_baseline(&watched->sampling, start.time));
    }
    if (limits_newly_passed(watch, watched, peak))
        episode_escalate(watch, watched, TRIGGER_LIMIT, peak);
    if (!episode->is_open)
        return;
    note_peak(watch, watched, peak);

    double settling =
        MIN(MAX(episode->incident.rise_seconds / 2, LEAST_SETTLING_SECONDS), MOST_SETTLING_SECONDS);
    bool has_ended = has_fallen(watched, watched->status.rss_bytes) ||
                     watch->now - episode->marked_at > settling;
    if (has_more_to_tell(episode) &&
        (episode->is_urgent || has_ended || watch->now - episode->judged_at > SAVE_SECONDS))
        judge(watch, watched);
    if (has_ended && !awaits_main_run(watch, watched))
        episode_close(watch, watched);
}
