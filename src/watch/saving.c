/* The last steps of any incident: its description, the rate limits, and the save. */
#include "memattach/base/clock.h"
#include "state.h"

/* So many at once, and then one in so many seconds. Kills have an allowance apart, so that no
 * number of jumps can hide one. */
#define PROCESS_BURST 3
#define PROCESS_SECONDS 600.0
#define WATCH_BURST 20
#define WATCH_SECONDS 60.0

struct error *describe_process(struct incident *incident, const struct watched *watched,
                               double since)
{
    double to_wall = clock_wall() - clock_now();
    incident->pid = watched->status.pid;
    TRY(incident_text(incident, watched->status.command, &incident->command));
    TRY(incident_text(incident, watched->status.ruby_version, &incident->ruby_version));
    TRY(incident_text(incident, watched->status.cgroup, &incident->cgroup));
    TRY(incident_text(incident, watched->directory, &incident->directory));
    incident->timeline.count = 0;
    VEC_EACH (kept, &watched->past) {
        struct incident_moment moment = *kept;
        moment.time += to_wall;
        if (kept->time >= since)
            TRY(VEC_PUSH(&incident->timeline, moment));
    }
    return NULL;
}

void count_incident(struct watch *watch, struct watched *watched, enum trigger trigger)
{
    watched->status.incidents[trigger]++;
    watch_count(watch, &watch->totals.incidents[trigger]);
}

bool admit_incident(struct watch *watch, struct watched *watched, struct incident *incident)
{
    bool is_kill = incident->trigger == TRIGGER_KILLED;
    struct allowance *shared = is_kill ? &watch->kills : &watch->incidents;
    bool is_within_own =
        allowance_has(&watched->allowance, watch->now, PROCESS_BURST - 0.5, 1 / PROCESS_SECONDS);
    /* These are rare by their nature, and the ones that matter most. */
    bool is_exempt = is_kill || incident->trigger == TRIGGER_GROWTH ||
                     incident_rise(incident) > 2 * watched->largest_rise;
    if (!(is_within_own || is_exempt) ||
        !allowance_has(shared, watch->now, WATCH_BURST - 0.5, 1 / WATCH_SECONDS)) {
        if (!watched->skipped++)
            NOTIFY(watch, "process %d has incidents too often, so some are counted but not saved",
                   watched->status.pid);
        watch_count(watch, &watch->totals.skipped_incidents);
        return false;
    }
    shared->spent++;
    watched->allowance.spent += is_within_own;
    watched->largest_rise = MAX(watched->largest_rise, incident_rise(incident));
    incident->skipped_before = watched->skipped;
    watched->skipped = 0;
    return true;
}

void save_incident(struct watch *watch, const struct incident *incident, char **name, bool is_news)
{
    struct error *error = watch->options.save(watch->options.context, incident, name, is_news);
    if (error)
        watch_count(watch, &watch->totals.failed_saves);
    notify_error(&watch->options.settings, error_suffix(error, ". The watch continues"));
}
