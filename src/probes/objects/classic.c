/* The objects probe for Ruby 1.8.7, which has an agent of its own. */
#include "memattach/protocol/classic.h"
#include "memattach/base/scope.h"
#include "memattach/ruby/classic.h"
#include "objects.h"

#include <string.h>

#define SEARCH_STEPS (1 << 18)

/* The agent records an object only at the next event, so the very last one is left to us. */
struct last_allocation {
    struct classic_new_object new_object;
    uint64_t slot[CLASSIC_SLOT / 8];
    struct classic_text file;
};

struct classic_objects {
    struct objects objects;
    struct classic_addresses at;
    struct last_allocation last;
};

static struct classic_objects *classic_of(const struct probe *probe)
{
    return (struct classic_objects *)probe;
}

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    struct plan *plan = probe->plan;
    struct classic_addresses *at = &classic_of(probe)->at;
    objects_of(probe)->records_all = true;
    *demand = (struct probe_demand){.least_buffer = RING_LEAST_BYTES, .most_buffer = RING_BYTES};

    const struct mapping *mapping = maps_find(&plan->survey.maps, plan->ruby.image.range.start);
    AUTO_CLOSE int file = -1;
    TRY(mapped_file_open(plan->process->pid, mapping, &file));
    TRY(classic_locate(at, &plan->ruby, file));
    struct classic_variables variables = {at->freelist, at->deferred_final_list, at->during_gc,
                                          CLASSIC_NEXT_FREE};
    return error_prefix(classic_find_sites(&plan->sites, &plan->ruby.image, &variables),
                        "this build of Ruby %s is not supported: ", plan->ruby.version);
}

static struct error *plan_hooks(struct probe *probe)
{
    struct plan *plan = probe->plan;
    struct classic_head *head = probe->head;
    const struct classic_addresses *at = &classic_of(probe)->at;
    const struct journal_header *journal = &plan->injection.journal.header;
    head->config = (struct classic_config){*at, journal->cookie + journal->busy_mark,
                                           plan->settings->sample_rate};
    /* Ruby does not count its GCs, so the agent does. */
    plan->vm =
        (struct ruby_vm){.ruby = &plan->ruby,
                         .at = {.gc_count = probe->state + offsetof(struct classic_state, gcs),
                                .counters = {at->counter}}};

    const struct classic_entries *entries = &head->entries;
    struct hook_targets targets = {
        .functions = {[HOOK_ALLOCATION] = entries->allocation,
                      [HOOK_FREE] = entries->free,
                      [HOOK_DEFERRED_FREES] = entries->deferred_frees,
                      [HOOK_GC] = entries->gc,
                      [HOOK_LAST_ALLOCATION] = entries->last_allocation}};
    return stubs_write_hooks(injection_stub_area(&plan->injection), &plan->ruby.image, &plan->sites,
                             &targets);
}

static struct classic_reader reader_for(const struct probe *probe)
{
    return (struct classic_reader){&probe->plan->process->memory, &classic_of(probe)->at.naming,
                                   SEARCH_STEPS};
}

static void copy_last_allocation(struct probe *probe)
{
    struct classic_reader reader = reader_for(probe);
    struct last_allocation *last = &classic_of(probe)->last;
    memset(last, 0, sizeof(*last));
    if (memory_read(reader.memory, probe->state + offsetof(struct classic_state, new_object),
                    &last->new_object, sizeof(last->new_object)) &&
        memory_read(reader.memory, last->new_object.object, last->slot, sizeof(last->slot)))
        classic_append(&reader, last->new_object.file, &last->file);
}

static struct error *count_last_allocation(struct probe *probe)
{
    /* An object with no flags was not initialised yet. If the lane has moved on, the agent has
     * recorded the object after all. */
    const struct last_allocation *last = &classic_of(probe)->last;
    const struct ring_header *ring = probe->shared;
    if (!last->slot[0] || ring->lanes[0].position != last->new_object.position)
        return NULL;

    /* The search for a name can take too long for a pause, so the process is running again. */
    struct classic_reader reader = reader_for(probe);
    struct classic_text name;
    bool is_named = classic_name_class(&reader, classic_class_in(last->slot), &name);
    struct ring_definition definition = {
        .line = (uint32_t)last->new_object.line,
        .flags = is_named ? 0 : RING_IS_ANONYMOUS,
        .type = last->slot[0] & CLASSIC_TYPE_MASK,
        .slot_size = CLASSIC_SLOT,
        .lengths = {[RING_FILE] = last->file.length, [RING_CLASS] = name.length}};
    char texts[2 * RING_TEXT_LIMIT];
    memcpy(mempcpy(texts, last->file.bytes, last->file.length), name.bytes, name.length);
    return tally_add_object(objects_of(probe)->tally, &definition, texts, last->new_object.object,
                            last->slot);
}

static struct error *drain(struct probe *probe, bool last, uint64_t *bytes)
{
    TRY(objects_drain(probe, last, bytes));
    return last ? count_last_allocation(probe) : NULL;
}

static struct error *fill(struct probe *probe, enum tally_detail detail, bool end_interval,
                          struct profile *profile)
{
    TRY(objects_fill(probe, detail, end_interval, profile));
    profile->stack_rate = 0; /* this agent takes no stacks */
    return NULL;
}

const struct probe_ops classic_objects_probe = {
    .size = sizeof(struct classic_objects),
    .image = &agent_classic_image,
    .part = "classic",
    .demand = demand,
    .fit = objects_fit,
    .plan = plan_hooks,
    .start = objects_start,
    .resume = objects_resume,
    .drain = drain,
    .set_aside = objects_set_aside,
    .replay = objects_replay,
    .read = objects_read,
    .measure_step = objects_measure_step,
    .fill = fill,
    .unpatched = copy_last_allocation,
    .deinit = objects_deinit,
};

const struct probe_ops classic_absent_probe = {.size = sizeof(struct probe), .part = "classic"};
