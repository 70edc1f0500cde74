#include "memattach/session/detach.h"
#include "family.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/removal.h"

#define PATIENCE_SECONDS 5

static bool owner_finishes(const struct survey *survey, const struct process *process)
{
    survey_ask_to_finish(survey, process);
    double deadline = clock_now() + PATIENCE_SECONDS;
    while (survey_owner(survey, process) && clock_now() < deadline)
        clock_sleep(0.005);
    return !survey_owner(survey, process);
}

static struct error *restore_descendant(pid_t pid, bool allow_seccomp, size_t *restored)
{
    AUTO(process_close) struct process process = {0};
    AUTO(survey_deinit) struct survey survey = {0};
    struct error *error = process_open(&process, pid);
    if (!error)
        error = survey_take(&survey, &process);
    error_destroy(error); /* it has gone, or is not ours to look into */
    if (!survey.journals.count || survey_owner(&survey, &process))
        return NULL;

    struct removal removal = {.allow_seccomp = allow_seccomp};
    error = removal_run(&removal, &process);
    *restored += !error && removal.found;
    if (!error || error->kind != ERROR_GONE)
        return error_prefix(error, "its descendant %d is safe, but not clean: ", pid);
    error_destroy(error);
    return NULL;
}

/* A profiler with --subprocesses gave each descendant a journal of its own. */
static struct error *restore_descendants(pid_t root, bool allow_seccomp, size_t *restored)
{
    AUTO(vec_deinit) struct family family = {0};
    struct error *error = family_update(&family, &(struct id_list){.items = &root, .count = 1});
    VEC_EACH (relative, &family)
        if (relative->kinship == KIN_WAITING)
            error_keep_first(&error, restore_descendant(relative->pid, allow_seccomp, restored));
    return error;
}

struct error *session_detach(const struct process *process, const struct settings *settings,
                             struct detachment *detachment)
{
    AUTO(survey_deinit) struct survey survey = {0};
    TRY(process_check_access(process));
    TRY(survey_take(&survey, process));
    *detachment = (struct detachment){.asked = survey_owner(&survey, process)};

    struct removal removal = {.allow_seccomp = settings->allow_seccomp};
    if (detachment->asked && !owner_finishes(&survey, process)) {
        settings->notify("the memattach with PID %d does not respond, so this one takes over",
                         detachment->asked);
        removal.despite_owner = true;
    }
    struct error *error = removal_run(&removal, process);
    detachment->removed = removal.found;
    if (error && error->kind != ERROR_GONE)
        error = error_suffix(error, ". %s",
                             removal.unpatched ? "Ruby's code is original, but some idle memory of "
                                                 "memattach's is still mapped"
                                               : "It is safe, but still patched");
    VEC_EACH (journal, &survey.journals)
        error_keep_first(&error,
                         removal_from_heirs(journal, settings->allow_seccomp, &detachment->heirs));
    error_keep_first(
        &error, restore_descendants(process->pid, settings->allow_seccomp, &detachment->heirs));
    return error;
}
