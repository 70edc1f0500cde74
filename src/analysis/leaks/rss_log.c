#include "memattach/analysis/rss_log.h"
#include "memattach/base/scope.h"

#define FIRST_SPACING 0.1
#define LEAST_BYTES (UINT64_C(4) << 20)
/* Spare capacity, free slots and malloc's overhead go with any growth of the heap. */
#define HEAP_FACTOR 3
#define WARM_UP_SHARE 0.25
#define LEVEL_FROM_SHARE 0.6
#define LEVEL_FACTOR 10 /* it is level if it rose by this many times less than before */
#define CYCLE_GCS 2

static void widen(struct rss_stretch *stretch, uint64_t low, uint64_t high)
{
    stretch->low = MIN(stretch->low, low);
    stretch->high = MAX(stretch->high, high);
}

void rss_log_add(struct rss_log *log, double time, uint64_t bytes, uint64_t gcs)
{
    struct rss_stretch *stretches = log->stretches;
    if (!bytes)
        return;
    log->latest = time;
    log->latest_gcs = gcs;
    log->spacing = MAX(log->spacing, FIRST_SPACING);
    if (log->count && time - stretches[log->count - 1].start < log->spacing) {
        widen(&stretches[log->count - 1], bytes, bytes);
        return;
    }
    if (log->count == RSS_STRETCHES) {
        log->count /= 2;
        log->spacing *= 2;
        for (size_t i = 0; i < log->count; i++) {
            stretches[i] = stretches[2 * i];
            widen(&stretches[i], stretches[2 * i + 1].low, stretches[2 * i + 1].high);
        }
    }
    stretches[log->count++] = (struct rss_stretch){time, bytes, bytes, gcs};
}

static size_t stretch_at(const struct rss_log *log, double share)
{
    double time = log->stretches->start + (log->latest - log->stretches->start) * share;
    size_t at = 0;
    while (at + 1 < log->count && log->stretches[at + 1].start <= time)
        at++;
    return at;
}

/* The larger of two rises: the greatest climb of the running minimum, which a later fall does not
 * cancel, and how far RSS ends above its earlier peak. Memory that a job frees again is in neither.
 */
static uint64_t rise_since(const struct rss_log *log, size_t from)
{
    const struct rss_stretch *stretches = log->stretches;
    size_t width = (log->count + 7) / 8;
    uint64_t lowest = UINT64_MAX, highest = 0, rise = 0, end = stretches[log->count - 1].low;
    for (size_t i = from; i + width <= log->count; i++) {
        uint64_t floor = UINT64_MAX;
        for (size_t j = i; j < i + width; j++)
            floor = MIN(floor, stretches[j].low);
        lowest = MIN(lowest, floor);
        rise = MAX(rise, floor - lowest);
    }
    for (size_t i = 0; i <= from; i++)
        highest = MAX(highest, stretches[i].high);
    return MAX(rise, end - MIN(end, highest));
}

static uint64_t excess(uint64_t rise, uint64_t heap_gain)
{
    uint64_t rest = rise - MIN(rise, heap_gain * HEAP_FACTOR);
    return rest < LEAST_BYTES ? 0 : rest;
}

static bool has_cycle_since(const struct rss_log *log, size_t from)
{
    return log->latest_gcs >= log->stretches[from].gcs + CYCLE_GCS;
}

uint64_t rss_unexplained(const struct rss_log *log, uint64_t heap_gain, uint64_t late_heap_gain)
{
    if (!log->count)
        return 0;
    size_t warm = stretch_at(log, WARM_UP_SHARE), late = stretch_at(log, LEVEL_FROM_SHARE);
    uint64_t rise = rise_since(log, warm);
    if (has_cycle_since(log, late) && rise_since(log, late) * LEVEL_FACTOR <= rise)
        return 0;
    /* Early growth counts as a warm-up only if a whole GC cycle has run since. */
    return MAX(excess(rise, late_heap_gain),
               has_cycle_since(log, warm) ? 0 : excess(rise_since(log, 0), heap_gain));
}
