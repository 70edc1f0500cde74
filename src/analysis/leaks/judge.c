/* Joins the judgements of the processes into one verdict. */
#include "judge.h"

#include <math.h>
#include <string.h>

double seconds_into_run(const struct judge *judge, double time)
{
    return round(MAX(time - judge->evidence->started, 0) * 1e3) / 1e3;
}

static bool is_parent(const struct evidence *evidence, const struct series *parent)
{
    VEC_EACH (series, &evidence->series)
        if (series->parent == parent->pid)
            return true;
    return false;
}

static struct error *begin_process(struct judge *judge, const struct series *series)
{
    struct verdict *verdict = judge->verdict;
    TRY(VEC_PUSH(&verdict->processes, (struct verdict_process){.history.pid = series->pid,
                                                               .command = series->command,
                                                               .allocated = series->allocated,
                                                               .snapshots = series->snapshots,
                                                               .longest_snapshot_pause_seconds =
                                                                   series->longest_pause}));
    verdict->longest_pause_seconds = MAX(verdict->longest_pause_seconds, series->longest_pause);
    judge->series = series;
    judge->process = &verdict->processes.items[verdict->processes.count - 1];
    for (const struct reading *at = series->readings; at < series->readings + series->count; at++)
        TRY(VEC_PUSH(&judge->process->history.readings,
                     (struct size_reading){seconds_into_run(judge, at->time), at->census.bytes,
                                           at->anon_bytes}));
    return NULL;
}

static struct error *judge_processes(struct judge *judge, bool subprocesses)
{
    struct verdict *verdict = judge->verdict;
    bool any_judged = false;
    VEC_EACH (series, &judge->evidence->series) {
        bool lacks_evidence = false;
        TRY(begin_process(judge, series));
        TRY(judge_process(judge, &lacks_evidence));
        bool idle = judge->process->idle, is_new = series->attached > judge->evidence->started;
        bool is_idle_master = idle && is_parent(judge->evidence, series);
        bool is_excused = is_idle_master || (subprocesses && (idle || is_new));
        any_judged |= !lacks_evidence;
        if (lacks_evidence && !is_idle_master)
            TRY(note_lack_of_evidence(judge));
        if (!lacks_evidence || !is_excused)
            verdict->outcome = MAX(verdict->outcome, judge->process->outcome);
    }
    if (!any_judged)
        verdict->outcome = OUTCOME_INCONCLUSIVE;
    return NULL;
}

/* A profile that missed events or workers cannot show that a process is clean. */
static struct error *adopt_warnings(struct judge *judge)
{
    struct verdict *verdict = judge->verdict;
    bool by_profile = false;
    VEC_EACH (series, &judge->evidence->series)
        by_profile |= series->by_profile;
    VEC_EACH (warning, &verdict->profile->warnings) {
        bool misses_processes =
            !strcmp(warning->code, "workers") || !strcmp(warning->code, "missing_processes");
        bool misses_events =
            !strcmp(warning->code, "dropped") || !strcmp(warning->code, "incomplete") ||
            !strcmp(warning->code, "missed_frees") || !strcmp(warning->code, "cut_short");
        if (misses_processes || !strcmp(warning->code, "native_dropped"))
            verdict->outcome = MAX(verdict->outcome, OUTCOME_INCONCLUSIVE);
        if (misses_events && by_profile)
            verdict->outcome = OUTCOME_INCONCLUSIVE;
        TRY(VEC_PUSH(&verdict->warnings, *warning));
    }
    return NULL;
}

struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                           const struct profile *profile, bool subprocesses)
{
    struct judge judge = {.verdict = verdict, .evidence = evidence};
    *verdict = (struct verdict){.pid = profile->pid,
                                .directory = profile->directory,
                                .ruby_version = profile->ruby_version,
                                .duration_seconds = profile->duration_seconds,
                                .longest_pause_seconds = profile->longest_pause_seconds,
                                .allocated = profile->totals.allocated,
                                .profiled_processes = profile->processes.count,
                                .memory = profile->memory,
                                .profile = profile};
    struct error *error = judge_processes(&judge, subprocesses);
    intern_deinit(&judge.finding_keys);
    TRY(error);
    if (verdict->rss_per_minute > 0)
        verdict->explained_share =
            MAX(0, MIN(verdict->explained_per_minute / verdict->rss_per_minute, 1));
    TRY(findings_finish(&judge));
    TRY(adopt_warnings(&judge));
    return note_caveats(&judge);
}
