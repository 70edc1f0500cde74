#include "classic.h"
#include "memattach/base/scope.h"
#include "memattach/os/proc/mapped_file.h"
#include "memattach/protocol/classic.h"

static struct error *write_stubs(struct plan *plan)
{
    struct injection *injection = &plan->injection;
    const struct classic_entries *entries = &((struct classic_head *)injection->code)->entries;
    struct hook_targets targets = {
        .functions = {[HOOK_ALLOCATION] = entries->allocation,
                      [HOOK_FREE] = entries->free,
                      [HOOK_DEFERRED_FREES] = entries->deferred_frees,
                      [HOOK_GC] = entries->gc,
                      [HOOK_LAST_ALLOCATION] = entries->last_allocation}};
    return stubs_write_hooks(injection_stub_area(injection), &plan->ruby.image, &plan->sites,
                             &targets);
}

static struct error *locate(struct plan *plan)
{
    const struct mapping *mapping = maps_find(&plan->survey.maps, plan->ruby.image.range.start);
    AUTO_CLOSE int file = -1;
    TRY(mapped_file_open(plan->process->pid, mapping, &file));
    return classic_locate(&plan->classic, &plan->ruby, file);
}

struct error *classic_plan(struct plan *plan, const struct settings *settings)
{
    TRY(locate(plan));
    const struct classic_addresses *at = &plan->classic;
    struct classic_variables variables = {at->freelist, at->deferred_final_list, at->during_gc,
                                          CLASSIC_NEXT_FREE};
    TRY(error_prefix(classic_find_sites(&plan->sites, &plan->ruby.image, &variables),
                     "this build of Ruby %s is not supported: ", plan->ruby.version));

    TRY(place_agent(plan, settings, &agent_classic_image, sizeof(struct classic_state)));
    struct injection *injection = &plan->injection;
    const struct journal *journal = &injection->journal;
    ((struct classic_head *)injection->code)->config = (struct classic_config){
        plan->classic, journal->header.cookie + journal->header.busy_mark, settings->sample_rate};

    /* Ruby does not count its GCs, so the agent does. */
    plan->vm = (struct ruby_vm){
        .ruby = &plan->ruby,
        .at = {.gc_count = journal_data(journal) + offsetof(struct classic_state, gcs),
               .counters = {plan->classic.counter}}};
    return write_stubs(plan);
}
