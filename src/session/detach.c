#include "memattach/session/detach.h"
#include "handover.h"
#include "memattach/base/scope.h"
#include "memattach/inject/children.h"
#include "memattach/inject/removal.h"
#include "memattach/session/family.h"
#include "memattach/session/retry.h"

#include <math.h>

static struct error *restore_descendant(pid_t pid, bool allow_seccomp, size_t *restored)
{
    AUTO(process_close) struct process process = {0};
    AUTO(survey_deinit) struct survey survey = {0};
    /* These fail if it has exited, or we may not read it. */
    if (succeeded(process_open(&process, pid)))
        error_destroy(survey_take(&survey, &process));
    if (!survey.journals.count || survey_owner(&survey, &process))
        return NULL;

    struct removal removal = {.allow_seccomp = allow_seccomp};
    struct error *error = removal_run(&removal, &process);
    *restored += !error && removal.found;
    return error_prefix(error_unless(error, ERROR_GONE),
                        "its descendant %d is safe, but not fully restored: ", pid);
}

/* A profiler with --subprocesses gave each descendant a journal of its own. */
static struct error *restore_descendants(pid_t root, bool allow_seccomp, size_t *restored)
{
    AUTO(vec_deinit) struct family family = {0};
    struct error *error = family_update(&family, &(struct id_list){.items = &root, .count = 1});
    VEC_EACH (relative, &family)
        if (relative->relation == RELATION_PENDING)
            error_keep_first(&error, restore_descendant(relative->pid, allow_seccomp, restored));
    return error;
}

/* A profiler may map or unmap its journal while the survey reads it. */
static struct error *take_steady_survey(struct survey *survey, const struct process *process)
{
    for (int tries = 1;; tries++) {
        survey_deinit(survey);
        struct error *error = survey_take(survey, process);
        if (!awaits_retry(error, tries))
            return error;
    }
}

static struct error *detach_once(const struct process *process, const struct settings *settings,
                                 struct detachment *detachment)
{
    AUTO(survey_deinit) struct survey survey = {0};
    struct removal removal = {.allow_seccomp = settings->allow_seccomp};
    TRY(take_steady_survey(&survey, process));
    int owner = survey_owner(&survey, process);
    if (owner)
        TRY(handover_request(&survey, process, settings, REQUEST_FINISH, &removal.despite_owner));
    if (removal.despite_owner)
        settings->notify("the memattach with PID %d is stopped and does not respond, so this one "
                         "takes over",
                         owner);
    else
        detachment->asked = owner;

    struct error *error = removal_run(&removal, process);
    detachment->removed = removal.found;
    if (error && error->kind != ERROR_GONE)
        error = error_suffix(error, ". %s",
                             removal.unpatched ? "Ruby's code is original, but some idle memory of "
                                                 "memattach's is still mapped"
                                               : "It is safe, but still patched");
    struct child_search search = {.allow_seccomp = settings->allow_seccomp,
                                  .notify = settings->notify,
                                  .source = process->pid,
                                  .source_name = "",
                                  .injected_at = -INFINITY};
    VEC_EACH (journal, &survey.journals)
        error_keep_first(&error, children_restore(&search, journal, &detachment->children));
    error_keep_first(
        &error, restore_descendants(process->pid, settings->allow_seccomp, &detachment->children));
    return error;
}

struct error *session_detach(const struct process *process, const struct settings *settings,
                             struct detachment *detachment)
{
    *detachment = (struct detachment){0};
    TRY(process_check_access(process));
    TRY(detach_once(process, settings, detachment));
    /* A profiler that was just attaching did not yet show as the owner, and the removal has left
     * it alone. A second try finds it. */
    return detachment->asked || detachment->removed ? NULL
                                                    : detach_once(process, settings, detachment);
}
