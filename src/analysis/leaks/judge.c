/* Joins the judgements of the processes into one verdict. */
#include "judge.h"

#include <math.h>
#include <string.h>

static bool is_parent(const struct evidence *evidence, const struct series *parent)
{
    VEC_EACH (series, &evidence->series)
        if (series->parent == parent->pid)
            return true;
    return false;
}

static const struct profile *profile_of(const struct profile *sum, const struct series *series)
{
    const struct profile *found = sum;
    VEC_EACH (process, &sum->processes)
        found = (*process)->pid == series->pid ? *process : found;
    return found;
}

static struct error *add_process(struct verdict *verdict, const struct evidence *evidence,
                                 const struct series *series, bool *has_readings)
{
    TRY(VEC_PUSH(&verdict->processes, (struct verdict_process){.history.pid = series->pid,
                                                               .command = series->command,
                                                               .allocated = series->allocated,
                                                               .snapshots = series->snapshots,
                                                               .longest_snapshot_pause_seconds =
                                                                   series->longest_pause}));
    verdict->longest_pause_seconds = MAX(verdict->longest_pause_seconds, series->longest_pause);
    const struct profile *profile = profile_of(verdict->profile, series);
    AUTO(judge_deinit)
    struct judge judge = {.verdict = verdict,
                          .evidence = evidence,
                          .series = series,
                          .process = &verdict->processes.items[verdict->processes.count - 1],
                          .profile = profile,
                          .object_stacks.profile = profile,
                          .block_stacks.profile = profile->native};
    for (const struct reading *at = series->readings; at < series->readings + series->count; at++)
        TRY(VEC_PUSH(&judge.process->history.readings,
                     (struct size_reading){seconds_into_run(&judge, at->at.time), at->census.bytes,
                                           at->at.anon_bytes}));
    if (series->memory_count)
        memory_parts_add(&verdict->memory, &series->memory[series->memory_count - 1].parts);
    TRY(judge_process(&judge));
    *has_readings = judge.objects.clock.count;
    return listing_add(verdict, &judge.findings);
}

/* A process in which nothing was found is clean only if something could have been. */
static struct error *join_outcomes(struct verdict *verdict, const struct evidence *evidence,
                                   const bool *has_readings, bool subprocesses)
{
    bool any_judged = false;
    for (size_t i = 0; i < evidence->series.count; i++) {
        const struct series *series = &evidence->series.items[i];
        struct verdict_process *process = &verdict->processes.items[i];
        bool lacks_evidence = has_readings[i] ? process->idle && process->outcome == OUTCOME_CLEAN
                                              : process->outcome != OUTCOME_GROWING;
        bool is_idle_master = process->idle && is_parent(evidence, series);
        bool is_new = series->attached > evidence->started;
        bool is_excused = is_idle_master || (subprocesses && (process->idle || is_new));
        any_judged |= !lacks_evidence;
        if (lacks_evidence)
            process->outcome = OUTCOME_INCONCLUSIVE;
        if (lacks_evidence && !is_idle_master)
            TRY(note_lack_of_evidence(verdict, evidence, series, process->idle));
        if (!lacks_evidence || !is_excused)
            verdict->outcome = MAX(verdict->outcome, process->outcome);
    }
    if (!any_judged)
        verdict->outcome = OUTCOME_INCONCLUSIVE;
    return NULL;
}

/* The processes of one run nearly always share a cgroup, so all their growth counts against it. */
static double seconds_to_limit(const struct verdict *verdict, const struct evidence *evidence)
{
    uint64_t least = UINT64_MAX;
    VEC_EACH (series, &evidence->series)
        least = series->headroom ? MIN(least, series->headroom) : least;
    double per_minute = MAX(verdict->explained_per_minute, verdict->rss_per_minute);
    return least < UINT64_MAX && verdict->growing_findings && per_minute > 0
               ? ceil((double)least / per_minute * 60)
               : 0;
}

/* A profile that missed events or workers cannot show that a process is clean. */
static struct error *adopt_warnings(struct verdict *verdict, const struct evidence *evidence)
{
    bool by_profile = false;
    VEC_EACH (series, &evidence->series)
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
                           const struct profile *profile, const struct judge_options *options)
{
    *verdict = (struct verdict){.pid = profile->pid,
                                .directory = profile->directory,
                                .ruby_version = profile->ruby_version,
                                .duration_seconds = profile->duration_seconds,
                                .longest_pause_seconds = profile->longest_pause_seconds,
                                .allocated = profile->totals.allocated,
                                .profiled_processes = profile->processes.count,
                                .parts_known = true,
                                .profile = profile};
    AUTO_FREE bool *has_readings = NULL;
    TRY(ALLOCATE(has_readings, evidence->series.count));
    for (size_t i = 0; i < evidence->series.count; i++)
        TRY(add_process(verdict, evidence, &evidence->series.items[i], &has_readings[i]));
    TRY(find_churn(verdict));
    TRY(listing_finish(verdict, options));
    TRY(find_contexts(verdict));
    TRY(join_outcomes(verdict, evidence, has_readings, options->subprocesses));
    if (verdict->rss_per_minute > 0)
        verdict->explained_share =
            MAX(0, MIN(verdict->explained_per_minute / verdict->rss_per_minute, 1));
    verdict->seconds_to_limit = seconds_to_limit(verdict, evidence);
    TRY(adopt_warnings(verdict, evidence));
    return note_caveats(verdict, evidence);
}
