#include "profile.h"

#include <math.h>

#define MOST_POINTS 600

/* A figure at one moment, given the point before it. NAN leaves the point out. */
typedef double reading(const struct profile_moment *now, const struct profile_moment *before);

static double rss(const struct profile_moment *now, const struct profile_moment *before)
{
    (void)before;
    return now->rss_bytes ? (double)now->rss_bytes : NAN;
}

static double live(const struct profile_moment *now, const struct profile_moment *before)
{
    (void)before;
    return (double)now->live;
}

static double rate(const struct profile_moment *now, const struct profile_moment *before)
{
    double seconds = now->seconds - before->seconds;
    return seconds > 0 ? round(((double)now->allocated - (double)before->allocated) / seconds)
                       : NAN;
}

static double minor_gcs(const struct profile_moment *now, const struct profile_moment *before)
{
    (void)before;
    return (double)now->minor_gcs;
}

static double major_gcs(const struct profile_moment *now, const struct profile_moment *before)
{
    (void)before;
    return (double)now->major_gcs;
}

static json_t *line_of(json_t *name, const struct profile *profile, double offset, reading *read)
{
    size_t last = profile->timeline.count - 1, steps = MIN(last, MOST_POINTS);
    const struct profile_moment *before = profile->timeline.items;
    json_t *points = json_array();
    for (size_t step = 0; profile->timeline.count && step <= steps; step++) {
        const struct profile_moment *now = &profile->timeline.items[step ? last * step / steps : 0];
        double amount = read(now, before);
        if (isfinite(amount))
            points = json_appended(
                points, json_pack("[oo]", html_number(round((now->seconds + offset) * 1e3) / 1e3),
                                  html_number(amount)));
        before = now;
    }
    return json_pack("{soso}", "name", name, "points", points);
}

/* A line for each process while they can be told apart, since often only one of them grows. */
static json_t *chart_of(const char *title, const char *unit, const struct profile *profile,
                        reading *read)
{
    bool is_apart = profile->processes.count && profile->processes.count <= CHART_MOST_LINES;
    json_t *lines = json_array();
    if (!is_apart)
        lines = json_appended(
            lines, line_of(json_string(profile->processes.count ? "sum" : ""), profile, 0, read));
    for (size_t i = 0; is_apart && i < profile->processes.count; i++) {
        const struct profile *process = profile->processes.items[i];
        /* Profiles of different times are joined without the gaps between them. */
        double latest = MAX(profile->duration_seconds - process->duration_seconds, 0);
        double offset = MIN(MAX(process->started_at - profile->started_at, 0), latest);
        lines =
            json_appended(lines, line_of(html_text("PID %d", process->pid), process, offset, read));
    }
    return json_pack("{sssssbso}", "title", title, "unit", unit, "estimated",
                     read != rss && profile->sample_rate > 1, "lines", lines);
}

void add_timeline(struct document *document, const struct profile *profile)
{
    if (!profile->timeline.count)
        return;
    json_t *gcs = json_pack("{sssssbs[oo]}", "title", "GCs so far", "unit", "count", "estimated",
                            false, "lines", line_of(json_string("minor"), profile, 0, minor_gcs),
                            line_of(json_string("major"), profile, 0, major_gcs));
    document_heading(document, "Time line");
    document_add(document,
                 json_pack("{sss[oooo]}", "type", "charts", "charts",
                           chart_of("RSS", "bytes", profile, rss),
                           chart_of("Live objects", "count", profile, live),
                           chart_of("Objects allocated a second", "count", profile, rate), gcs));
}
