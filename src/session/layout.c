#include "layout.h"
#include "memattach/base/scope.h"

#include <string.h>

static size_t count_probes(const struct plan *plan)
{
    size_t count = 0;
    while (plan->probes[count])
        count++;
    return count;
}

/* `kinds` has the table that was asked for at each place of the plan's list, before `adapt`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a chain of `needs`
static struct error *add_probe(struct plan *plan, const struct probe_ops **kinds,
                               struct probe_choice choice, struct probe **added)
{
    for (size_t i = 0; plan->probes[i]; i++) {
        if (kinds[i] == choice.ops) {
            *added = plan->probes[i];
            return NULL;
        }
    }
    const struct probe_ops *ops = choice.ops;
    struct probe *base = NULL;
    if (ops->needs)
        TRY(add_probe(plan, kinds, (struct probe_choice){ops->needs, choice.argument}, &base));
    if (ops->adapt)
        TRY(ops->adapt(&plan->ruby, &ops));
    size_t count = count_probes(plan);
    if (count == PROBE_LIMIT || (count && !base))
        return error_new("the %s probe cannot be combined with the others", ops->part);
    kinds[count] = choice.ops;
    *added = plan->probes[count] = calloc(1, ops->size);
    if (!*added)
        return error_no_memory();
    **added = (struct probe){.ops = ops, .argument = choice.argument, .plan = plan, .base = base};
    return NULL;
}

static struct error *find_part(struct probe *probe, const struct agent_image *image)
{
    const uint64_t *table_bytes = (const uint64_t *)(image->bytes + image->size) - 1;
    const struct agent_part *end = (const struct agent_part *)table_bytes;
    for (probe->part = end - *table_bytes / sizeof(*end); probe->part < end; probe->part++)
        if (!strcmp(probe->part->name, probe->ops->part))
            return NULL;
    return error_new("the agent for this Ruby has no %s probe", probe->ops->part);
}

struct error *layout_create_probes(struct plan *plan)
{
    const struct probe_choice *choices = plan->settings->probes;
    const struct probe_ops *kinds[PROBE_LIMIT] = {0};
    for (size_t i = 0; i < PROBE_LIMIT && choices[i].ops; i++) {
        struct probe *probe = NULL;
        TRY(add_probe(plan, kinds, choices[i], &probe));
        probe->is_chosen = true;
    }
    EACH_PROBE (probe, plan)
        TRY(find_part(probe, plan->probes[0]->ops->image));
    return NULL;
}

static struct error *gather_demands(struct plan *plan, struct probe_demand *demands,
                                    struct demand *sum)
{
    *sum = (struct demand){.other_bytes = JOURNAL_BYTES + AGENT_CODE_BYTES};
    for (size_t i = count_probes(plan); i--;) {
        struct probe *probe = plan->probes[i];
        if (probe->ops->demand)
            TRY(probe->ops->demand(probe, &demands[i]));
        uint64_t state_end = probe->part->state + probe->part->state_bytes - AGENT_CODE_BYTES;
        sum->private_bytes = MAX(sum->private_bytes, ROUND_UP(state_end, PAGE_BYTES));
        sum->other_bytes += demands[i].fixed;
        sum->least_buffers += demands[i].least_buffer;
        sum->most_buffers += demands[i].most_buffer;
    }
    return NULL;
}

/* Every buffer shrinks by the same share, and the first probe's takes what the others leave. Gives
 * the size of the whole region. */
static uint64_t share_out(struct plan *plan, const struct probe_demand *demands)
{
    uint64_t left = plan->budget.buffers, sum = 0;
    for (size_t i = count_probes(plan); i--;) {
        struct probe *probe = plan->probes[i];
        uint64_t offered = i ? budget_scale(demands[i].most_buffer, plan->budget.share) : left;
        uint64_t buffer = probe->ops->fit ? probe->ops->fit(probe, offered) : 0;
        left = EXCESS(left, buffer);
        probe->shared_bytes = ROUND_UP(demands[i].fixed + buffer, PAGE_BYTES);
        sum += probe->shared_bytes;
    }
    return sum;
}

struct error *layout_place_probes(struct plan *plan)
{
    struct probe_demand demands[PROBE_LIMIT] = {0};
    struct demand sum;
    TRY(gather_demands(plan, demands, &sum));
    TRY(budget_make(&plan->budget, plan->process->pid, &plan->survey.maps, plan->settings, sum));
    struct injection *injection = &plan->injection;
    struct injection_sizes sizes = {AGENT_CODE_BYTES, sum.private_bytes, share_out(plan, demands)};
    TRY(injection_init(injection, plan->process, &plan->survey.maps, plan->ruby.image.range,
                       sizes));

    const struct agent_image *image = plan->probes[0]->ops->image;
    memcpy(injection->code, image->bytes, image->size);
    injection->code_used = image->size;
    uint64_t shared_address = injection->journal.header.shared;
    EACH_PROBE (probe, plan) {
        probe->head = injection->code + probe->part->head;
        probe->state = journal_code(&injection->journal) + probe->part->state;
        probe->shared_address = shared_address;
        shared_address += probe->shared_bytes;
    }
    return NULL;
}
