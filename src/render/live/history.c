#include "history.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#include <limits.h>

#define MOST_SAMPLES 1024
#define KEY_BYTES (2 * PATH_MAX)

struct identity identity_of(const struct profile *process)
{
    return (struct identity){process->pid, process->attached_at};
}

bool identity_equals(struct identity a, struct identity b)
{
    return a.pid == b.pid && a.attached_at == b.attached_at;
}

struct track *history_find(const struct history *history, struct identity identity)
{
    VEC_EACH (track, history)
        if (identity_equals(track->identity, identity))
            return track;
    return NULL;
}

static size_t make_key(const struct profile_site *site, char key[KEY_BYTES])
{
    size_t size = (size_t)snprintf(key, KEY_BYTES, "%u:%s%c%s%c%s", site->line, site->class_name,
                                   '\0', site->context ? site->context : "", '\0', site->file);
    return MIN(size, KEY_BYTES);
}

const struct site_history *track_find_site(const struct track *track,
                                           const struct profile_site *site)
{
    char key[KEY_BYTES];
    uint32_t id;
    bool found = intern_find(&track->site_keys, key, make_key(site, key), &id);
    return found && id < track->sites.count ? &track->sites.items[id] : NULL;
}

const struct sample *track_latest(const struct track *track)
{
    return &track->samples.items[track->samples.count - 1];
}

struct sample track_at(const struct track *track, double seconds)
{
    const struct sample *after = track->samples.items, *last = track_latest(track);
    while (after < last && after->seconds < seconds)
        after++;
    if (after == track->samples.items || after->seconds <= seconds)
        return *after;
    struct sample result = after[-1];
    double part = (seconds - result.seconds) / (after->seconds - result.seconds);
    double *figures = (double *)&result;
    for (size_t i = 0; i < sizeof(result) / sizeof(*figures); i++)
        figures[i] += (((const double *)after)[i] - figures[i]) * part;
    return result;
}

static struct error *keep_sample(struct track *track, struct sample sample)
{
    struct sample *samples = track->samples.items;
    size_t count = track->samples.count;
    if (count > 1 && samples[count - 1].seconds - samples[count - 2].seconds < track->spacing)
        track->samples.count--;
    if (track->samples.count == MOST_SAMPLES) {
        for (size_t i = 0; i < MOST_SAMPLES / 2; i++)
            samples[i] = samples[2 * i];
        track->samples.count /= 2;
        track->spacing = 2 * (sample.seconds - samples->seconds) / MOST_SAMPLES;
    }
    return VEC_PUSH(&track->samples, sample);
}

static struct error *add_sample(struct track *track, const struct profile *profile,
                                const struct selection *selection, double seconds, double elapsed)
{
    struct profile_moment first = {0}, last = {0};
    if (profile->timeline.count) {
        first = profile->timeline.items[0];
        last = profile->timeline.items[profile->timeline.count - 1];
    }
    if (!track->samples.count)
        TRY(keep_sample(track,
                        (struct sample){.seconds = MAX(0, seconds - elapsed),
                                        .rss_bytes = (double)profile_memory_at(profile, &first)}));
    struct sample before = track->counted, sample = *track_latest(track);
    track->counted = (struct sample){.allocated = (double)selection->totals.allocated,
                                     .minor_gcs = (double)last.minor_gcs,
                                     .major_gcs = (double)last.major_gcs};
    double allocated = MAX(0, track->counted.allocated - before.allocated);
    track->rate = elapsed > 0 ? allocated / elapsed : 0;
    sample.seconds = seconds;
    sample.rss_bytes = (double)profile_memory_at(profile, &last);
    track->is_pss = profile_shows_pss(profile);
    sample.live = (double)counts_in_use(&selection->totals);
    sample.live_bytes = (double)counts_in_use_bytes(&selection->totals);
    sample.allocated += allocated;
    sample.minor_gcs += MAX(0, track->counted.minor_gcs - before.minor_gcs);
    sample.major_gcs += MAX(0, track->counted.major_gcs - before.major_gcs);
    return keep_sample(track, sample);
}

static void join_stretches(struct track *track)
{
    VEC_EACH (site, &track->sites) {
        for (size_t i = 0; i < track->points; i++)
            site->minima[i / 2] =
                i % 2 ? MIN(site->minima[i / 2], site->minima[i]) : site->minima[i];
    }
    track->points = (track->points + 1) / 2;
    track->stretch_seconds *= 2;
}

static void update_site(const struct track *track, struct site_history *site,
                        const struct profile_counts *counts, size_t points, double elapsed)
{
    uint64_t allocated = counts ? counts->allocated : 0;
    float kept =
        counts ? (float)(track->is_native ? counts_in_use_bytes : counts_survivors)(counts) : 0;
    site->rate = elapsed > 0 ? (double)EXCESS(allocated, site->allocated) / elapsed : 0;
    site->allocated = allocated;
    for (size_t i = track->points; i < points; i++)
        site->minima[i] = kept;
    site->minima[points - 1] = MIN(site->minima[points - 1], kept);
}

static struct error *add_sites(struct track *track, const struct selection *selection,
                               double seconds, double elapsed)
{
    AUTO_FREE const struct profile_counts **counts = NULL;
    TRY(ALLOCATE(counts, track->sites.count + selection->sites.count));
    VEC_EACH (chosen, &selection->sites) {
        char key[KEY_BYTES];
        uint32_t id = 0;
        TRY(intern(&track->site_keys, key, make_key(chosen->site, key), &id));
        if (id == track->sites.count)
            TRY(VEC_PUSH(&track->sites, (struct site_history){0}));
        counts[id] = &chosen->counts;
    }
    double age = MAX(0, seconds - track->samples.items->seconds);
    while (age >= track->stretch_seconds * TREND_POINTS)
        join_stretches(track);
    size_t points = MAX(track->points, (size_t)(age / track->stretch_seconds) + 1);
    for (size_t i = 0; i < track->sites.count; i++)
        update_site(track, &track->sites.items[i], counts[i], points, elapsed);
    track->points = points;
    return NULL;
}

struct error *history_add(struct history *history, struct identity identity,
                          const struct profile *process, const struct selection *selection,
                          double seconds)
{
    const struct profile *profile = selection->profile;
    struct track *track = history_find(history, identity);
    if (!track) {
        TRY(VEC_PUSH(history, (struct track){.identity = identity,
                                             .is_native = profile != process,
                                             .stretch_seconds = 1}));
        track = &history->items[history->count - 1];
    }
    if (profile->started_at != track->started_at) { /* another interval */
        track->duration = 0;
        track->counted = (struct sample){0};
        VEC_EACH (site, &track->sites)
            site->allocated = 0;
    }
    double elapsed = profile->duration_seconds - track->duration;
    track->started_at = profile->started_at;
    track->duration = profile->duration_seconds;
    TRY(add_sample(track, process, selection, seconds, elapsed));
    return add_sites(track, selection, seconds, elapsed);
}

void history_deinit(struct history *history)
{
    VEC_EACH (track, history) {
        vec_deinit(&track->samples);
        vec_deinit(&track->sites);
        intern_deinit(&track->site_keys);
    }
    vec_deinit(history);
}
