#include "memattach/analysis/past.h"
#include "memattach/analysis/trend.h"
#include "memattach/base/scope.h"

/* Thinning leaves moments about their age over this apart, so a year takes under MOMENT_LIMIT. */
#define MOMENTS_PER_AGE 32
#define MOMENT_LIMIT 1024

#define NEAR_FLOOR_DIVISOR 20
#define STEEPER_FACTOR 4
#define LEAST_JUMP (UINT64_C(64) << 20)
#define LEAST_UNSEEN (UINT64_C(4) << 20)
#define JUMP_DIVISOR 14
#define LEAST_GROWTH (UINT64_C(32) << 20)
#define GROWTH_DIVISOR 10
#define SPAN_FACTOR 2

static void merge_into(struct incident_moment *kept, struct incident_moment later)
{
    later.rss_bytes = MAX(later.rss_bytes, kept->rss_bytes);
    later.least_rss_bytes = MIN(later.least_rss_bytes, kept->least_rss_bytes);
    later.live_bytes = MAX(later.live_bytes, kept->live_bytes);
    *kept = later;
}

/* The first moment stays as it is, since it tells when the past began. */
static void thin(struct incident_moments *past, double now, double moments_per_age)
{
    struct incident_moment *moments = past->items;
    size_t kept = 2;
    for (size_t i = kept; i < past->count; i++) {
        if (moments[i].time - moments[kept - 2].time <= (now - moments[i].time) / moments_per_age)
            merge_into(&moments[kept - 1], moments[i]);
        else
            moments[kept++] = moments[i];
    }
    past->count = kept;
}

struct error *past_add(struct incident_moments *past, struct incident_moment moment)
{
    if (past->count == MOMENT_LIMIT)
        thin(past, moment.time, MOMENTS_PER_AGE);
    if (past->count == MOMENT_LIMIT)
        thin(past, moment.time, 1);
    past->count = MIN(past->count, MOMENT_LIMIT - 1);
    return VEC_PUSH(past, moment);
}

struct incident_moment past_start_of_rise(const struct incident_moments *past, double since,
                                          uint64_t peak)
{
    const struct incident_moment *moments = past->items;
    size_t start = past->count - 1;
    uint64_t floor = moments[start].least_rss_bytes;
    for (size_t i = start; i-- && moments[i].time >= since;)
        floor = MIN(floor, moments[i].least_rss_bytes);
    uint64_t near = floor + EXCESS(peak, floor) / NEAR_FLOOR_DIVISOR;
    while (moments[start].least_rss_bytes > near)
        start--;
    struct incident_moment moment = moments[start];
    moment.least_rss_bytes = floor;
    return moment;
}

/* The knee is the moment farthest below the straight line between the two ends. */
struct incident_moment past_knee(const struct incident_moments *past, struct incident_moment start)
{
    const struct incident_moment *end = &past->items[past->count - 1];
    struct incident_moment knee = start;
    double floor = (double)start.least_rss_bytes, rise = (double)end->rss_bytes - floor,
           farthest = 0;
    for (const struct incident_moment *at = end; at > past->items && at->time > start.time; at--) {
        double on_line = floor + rise * (at->time - start.time) / (end->time - start.time);
        if (on_line - (double)at->rss_bytes > farthest) {
            farthest = on_line - (double)at->rss_bytes;
            knee = *at;
        }
    }
    double early = (double)knee.least_rss_bytes - floor, late = rise - early;
    bool is_steeper = late > early && late * (knee.time - start.time) >
                                          STEEPER_FACTOR * early * (end->time - knee.time);
    return is_steeper ? knee : start;
}

/* Allocations may fit in memory that the process had, and page faults may be of the same pages
 * again and again. RSS has risen only as far as both have. */
static uint64_t peak_since(struct poll_reading last, struct poll_reading now,
                           uint64_t allocated_rss)
{
    uint64_t rise = EXCESS(now.peak > last.peak ? now.peak : now.in_use, last.in_use);
    rise = MAX(rise, EXCESS(allocated_rss, last.rss_bytes));
    rise = MIN(rise, EXCESS(now.faulted_bytes, last.faulted_bytes));
    /* Samples are not exact, so a small difference shows nothing. */
    uint64_t seen = EXCESS(now.rss_bytes, last.rss_bytes);
    return rise > seen + seen / 4 + LEAST_UNSEEN ? last.rss_bytes + rise : 0;
}

/* A poll reads the kernel's figures before the samples. A spike in between has its allocations
 * before that poll and its faults after it, and only the poll before has neither. */
uint64_t past_unseen_peak(const struct poll_reading last[2], struct poll_reading now,
                          uint64_t allocated_rss)
{
    return MAX(peak_since(last[0], now, allocated_rss), peak_since(last[1], now, 0));
}

uint64_t past_usual_jump(uint64_t rss_bytes)
{
    return MAX(LEAST_JUMP, rss_bytes / JUMP_DIVISOR);
}

/* Judges the least RSS in each of several equal parts of the span, which no passing spike affects.
 */
static bool grows_over(const struct incident_moments *past, double span)
{
    struct trend_clock clock = {.count = TREND_MOST_READINGS};
    double floors[TREND_MOST_READINGS], step = span / TREND_MOST_READINGS;
    size_t next = past->count - 1;
    double end = past->items[next].time;
    for (size_t part = TREND_MOST_READINGS; part--;) {
        clock.seconds[part] = step * (double)part;
        floors[part] = (double)past->items[next].least_rss_bytes;
        for (; next && past->items[next].time > end - span + clock.seconds[part]; next--)
            floors[part] = MIN(floors[part], (double)past->items[next].least_rss_bytes);
    }
    double least = MAX((double)LEAST_GROWTH, floors[trend_start(&clock)] / GROWTH_DIVISOR);
    return trend_of(&clock, floors, least) == TREND_GROWING;
}

double past_steady_growth(const struct incident_moments *past, double since, double least_seconds)
{
    double known = past->items[past->count - 1].time - MAX(since, past->items->time);
    double span = least_seconds;
    while (span <= known && !grows_over(past, span))
        span *= SPAN_FACTOR;
    return span <= known ? span : 0;
}
