/* The context probe: has the agent tell which request or job each allocation belongs to. */
#include "../objects/objects.h"
#include "memattach/protocol/context.h"
#include "memattach/ruby/outside.h"
#include "memattach/tally/contexts.h"

static struct error *adapt(const struct ruby *ruby, const struct probe_ops **ops)
{
    if (ruby->layout.is_classic)
        *ops = &classic_absent_probe;
    return NULL;
}

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    (void)demand;
    objects_of(probe->base)->thread_ends = true;
    return NULL;
}

/* The requests probe replaces the two tables by its own. */
static struct error *plan_tables(struct probe *probe)
{
    *(struct context_config *)probe->head = (struct context_config){
        .threads = probe->state + offsetof(struct context_state, thread_pointers),
        .taken = probe->state + offsetof(struct context_state, taken)};
    return NULL;
}

static struct error *complete(struct probe *probe, struct tracee *tracee)
{
    (void)tracee;
    struct ruby_threads threads;
    if (ruby_find_threads(&probe->plan->vm, probe->plan->thread_pointer, &threads))
        ((struct context_config *)probe->head)->context_thread = threads.thread_in_context;
    return NULL;
}

static struct error *start(struct probe *probe, const struct tracee *tracee)
{
    (void)tracee;
    const struct plan *plan = probe->plan;
    tally_set_context_options(
        objects_of(probe->base)->tally,
        (struct context_options){&plan->process->memory, plan->settings->strings});
    return NULL;
}

const struct probe_ops context_probe = {
    .size = sizeof(struct probe),
    .needs = &objects_probe,
    .part = "context",
    .adapt = adapt,
    .demand = demand,
    .plan = plan_tables,
    .complete = complete,
    .start = start,
};
