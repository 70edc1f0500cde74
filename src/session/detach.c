#include "memattach/session/detach.h"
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
    return error;
}
