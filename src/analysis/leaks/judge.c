/* Joins the judgements of the processes into one. */
#include "judge.h"
#include "findings.h"
#include "memattach/base/scope.h"
#include "notes.h"

#include <string.h>

static bool is_parent(const struct evidence *evidence, const struct series *parent)
{
    VEC_EACH (series, &evidence->series)
        if (series->parent == parent->pid)
            return true;
    return false;
}

static struct error *judge_processes(struct judge *judge)
{
    struct verdict *verdict = judge->verdict;
    const struct evidence *evidence = verdict->evidence;
    bool any_judged = false;
    VEC_EACH (series, &evidence->series) {
        struct verdict_process process = {.series = series};
        bool lacks = false;
        TRY(judge_process(judge, &process, &lacks));
        TRY(VEC_PUSH(&verdict->processes, process));
        bool is_master = lacks && process.idle && is_parent(evidence, series);
        bool is_young = series->attached > evidence->started;
        any_judged |= !lacks;
        if (lacks && !is_master)
            TRY(note_lack(verdict, &process));
        if (!lacks || !(is_master || (judge->subprocesses && (process.idle || is_young))))
            verdict->outcome = MAX(verdict->outcome, process.outcome);
    }
    if (!any_judged)
        verdict->outcome = OUTCOME_INCONCLUSIVE;
    if (evidence->short_lived)
        TRY(add_note(verdict, "%zu processes ended too soon to be judged.", evidence->short_lived));
    return NULL;
}

/* Counts from a profile with holes in it cannot clear a process, nor can one that missed workers.
 */
static void heed_warnings(struct verdict *verdict)
{
    bool by_profile = false;
    VEC_EACH (series, &verdict->evidence->series)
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
    }
}

struct error *verdict_init(struct verdict *verdict, const struct evidence *evidence,
                           const struct profile *profile, bool subprocesses)
{
    struct judge judge = {.verdict = verdict, .subprocesses = subprocesses};
    verdict->evidence = evidence;
    verdict->profile = profile;
    struct error *error = judge_processes(&judge);
    intern_deinit(&judge.known);
    TRY(error);
    TRY(findings_finish(verdict));
    heed_warnings(verdict);
    return note_caveats(verdict);
}

void verdict_deinit(struct verdict *verdict)
{
    VEC_EACH (finding, &verdict->findings)
        finding_deinit(finding);
    VEC_EACH (note, &verdict->notes)
        free(*note);
    vec_deinit(&verdict->findings);
    vec_deinit(&verdict->processes);
    vec_deinit(&verdict->notes);
}
