#include "layout.h"
#include "memattach/base/scope.h"
#include "memattach/session/retry.h"

#include <string.h>

static struct error *check_unpatched(const struct plan *plan)
{
    pid_t pid = plan->process->pid;
    int owner = survey_owner(&plan->survey, plan->process);
    if (owner)
        return error_new("it is already being profiled, by the memattach with PID %d. `memattach "
                         "detach -p %d` asks that one to finish",
                         owner, pid);
    if (!survey_is_clean(&plan->survey))
        return error_of(ERROR_AGAIN,
                        "it has the patches of a memattach that was killed, or inherited them by "
                        "fork. Attaching removes them first, as does `memattach detach -p %d`",
                        pid);
    return NULL;
}

/* Two probes can share a function if one hooks its entry and the other the calls of it. Where the
 * entry cannot be hooked, or there are no calls through slots, only one of them would see it. */
static struct error *check_shared_functions(const struct plan *plan)
{
    VEC_EACH (hook, &plan->library_hooks) {
        for (const struct import_hook *other = plan->library_hooks.items; other < hook; other++) {
            if (!hook->may_yield && !strcmp(hook->name, other->name) &&
                (!hook->function.entry == !other->function.entry ||
                 image_symbol(&plan->ruby.image, hook->name) ||
                 imports_facts(plan->imports).missed_entries))
                return error_new("two probes need to hook %s, and in this process only one can. "
                                 "Attach them one at a time",
                                 hook->name);
        }
    }
    return NULL;
}

struct error *plan_make(struct plan *plan, const struct process *process,
                        const struct settings *settings)
{
    plan->process = process;
    plan->settings = settings;
    TRY(process_check_access(process));
    TRY(budget_check_own_headroom());
    TRY(survey_take(&plan->survey, process));
    TRY(ruby_find(&plan->ruby, &process->memory, &plan->survey.maps));
    TRY(ruby_choose_layout(&plan->ruby));
    TRY(check_unpatched(plan));
    TRY(layout_create_probes(plan));
    TRY(layout_place_probes(plan));
    EACH_PROBE (probe, plan)
        if (probe->ops->plan)
            TRY(probe->ops->plan(probe));
    if (!plan->library_hooks.count)
        return NULL;
    TRY(imports_create(&plan->imports, &plan->injection, process, &plan->survey.maps,
                       &plan->ruby.image, plan->library_hooks.items, plan->library_hooks.count));
    return check_shared_functions(plan);
}

struct error *plan_complete(struct plan *plan, struct tracee *tracee)
{
    EACH_PROBE (probe, plan)
        if (probe->ops->complete)
            TRY(probe->ops->complete(probe, tracee));
    return NULL;
}

static struct error *rehearse_once(struct plan *plan)
{
    struct tracee tracee;
    struct error *error = tracee_stop(&tracee, plan->process);
    if (!error)
        error = plan_complete(plan, &tracee);
    if (!error)
        error = injection_check(&plan->injection, &tracee, plan->settings->allow_seccomp);
    tracee_resume(&tracee);
    return error;
}

struct error *plan_rehearse(struct plan *plan)
{
    for (int tries = 1;; tries++) {
        struct error *error = rehearse_once(plan);
        if (!awaits_retry(error, tries))
            return error;
    }
}

void plan_deinit(struct plan *plan)
{
    EACH_PROBE (probe, plan) {
        if (probe->ops->deinit)
            probe->ops->deinit(probe);
        free(probe);
    }
    vec_deinit(&plan->library_hooks);
    imports_destroy(plan->imports);
    injection_deinit(&plan->injection);
    ruby_sites_deinit(&plan->sites);
    ruby_deinit(&plan->ruby);
    survey_deinit(&plan->survey);
    *plan = (struct plan){0};
}
