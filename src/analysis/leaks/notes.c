/* What a verdict says about the limits of its evidence, and what to run next. */
#include "judge.h"
#include "memattach/base/text.h"

#define YOUNG_SECONDS 600

PRINTF_LIKE(2, 3) static struct error *add_note(struct verdict *verdict, const char *format, ...)
{
    AUTO_FREE char *text = TEXT_OF_ARGUMENTS(format);
    const char *note = NULL;
    TRY(text ? intern_string(&verdict->strings, text, &note) : error_no_memory());
    return VEC_PUSH(&verdict->notes, note);
}

unsigned longer_duration(const struct series *series)
{
    return (unsigned)MAX(20, ROUND_UP((uint64_t)(series->last_seen - series->attached) * 4, 10));
}

struct error *note_lack_of_evidence(struct verdict *verdict, const struct evidence *evidence,
                                    const struct series *series, bool is_idle)
{
    if (is_idle)
        return add_note(verdict,
                        "Process %d was idle for all or most of the time (%lu objects allocated), "
                        "and a leak shows only while its code runs. Run this again under load.",
                        series->pid, series->allocated);
    if (series->by_profile)
        return add_note(
            verdict,
            "Without snapshots, only major GCs tell a leak from old garbage. %d are "
            "needed, and process %d had %zu that could be used. %s `memattach leaks "
            "-p %d --no-snapshot --gc -d %u`, which forces them unless its GC is disabled.",
            TREND_LEAST_READINGS, series->pid, series->count,
            evidence->no_snapshot ? "Leave out --no-snapshot, or run" : "Run", series->pid,
            longer_duration(series));
    return add_note(verdict,
                    "There was time for %zu snapshot%s of process %d, and a verdict needs %d, over "
                    "a second at least. Run `memattach leaks -p %d -d %u`.",
                    series->count, series->count == 1 ? "" : "s", series->pid, TREND_LEAST_READINGS,
                    series->pid, longer_duration(series));
}

struct error *note_few_readings(struct judge *judge)
{
    return add_note(judge->verdict,
                    "Only %zu readings of process %d could be used, so a slow leak would not show. "
                    "For more, run this with `--duration %u`.",
                    judge->objects.clock.count, judge->series->pid, longer_duration(judge->series));
}

struct error *note_warm_up(struct judge *judge)
{
    const struct series *series = judge->series;
    double age = series->attached - series->started;
    const char *start = "";
    if (age < YOUNG_SECONDS)
        TRY(verdict_text(judge->verdict, &start, " had started only %.0f s earlier, and",
                         MAX(age, 1)));
    return add_note(judge->verdict,
                    "Process %d%s is warming up: it still loads code, or runs some for the first "
                    "time, and caches fill meanwhile. Run this again once it has served for a "
                    "while.",
                    series->pid, start);
}

static struct error *note_gaps(struct verdict *verdict, const struct series *series)
{
    if (!series->count)
        return NULL;
    char subject[48];
    (void)snprintf(subject, sizeof(subject), "The last snapshot of process %d", series->pid);
    struct gap_warnings gaps =
        gaps_describe(&series->readings[series->count - 1].census.gaps, subject);
    VEC_EACH (gap, &gaps)
        TRY(add_note(verdict, "%s.", gap->message));
    return NULL;
}

struct error *note_caveats(struct verdict *verdict, const struct evidence *evidence)
{
    bool by_profile = false;
    if (evidence->short_lived)
        TRY(add_note(verdict, "%zu processes ended too soon to be judged.", evidence->short_lived));
    VEC_EACH (series, &evidence->series) {
        by_profile |= series->by_profile && series->count >= TREND_LEAST_READINGS;
        TRY(note_gaps(verdict, series));
        if (!series->follows_malloc)
            TRY(add_note(verdict,
                         "In process %d, malloc could not be followed, so a leak in C code shows "
                         "only in RSS, and has no line.",
                         series->pid));
    }
    if (verdict->profile->ending == PROFILE_EXITED || verdict->profile->ending == PROFILE_EXECED)
        TRY(add_note(verdict,
                     "Process %d ended meanwhile, so the verdict covers only the time until then.",
                     verdict->profile->pid));
    VEC_EACH (finding, &verdict->findings)
        if (finding->status == FINDING_UNSETTLED && !finding->may_be_warm_up)
            return add_note(verdict,
                            "It is too early to tell whether the unsettled findings will stop "
                            "growing. "
                            "Run this again with `--duration %u`.",
                            longer_duration(evidence->series.items));
    if (!by_profile)
        return NULL;
    return add_note(verdict, "Without snapshots, holders are unknown, an old String, Array or Hash "
                             "that grows is not seen, and a full cache seems to grow until all "
                             "its entries have been replaced once.");
}
