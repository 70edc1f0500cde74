/* Hooks GC pauses and library calls, and has every allocation counted. */
#include "calls.h"
#include "memattach/base/scope.h"
#include "memattach/malloc/allocator.h"
#include "memattach/ruby/gc.h"

struct error *calls_demand(struct probe *probe, struct probe_demand *demand)
{
    demand->fixed = sizeof(struct trace_shared);
    const struct trace_head *head =
        (const void *)(probe->base->ops->image->bytes + probe->part->head);
    const struct trace_entries *entries = &head->entries;
    struct allocation_observer observer = {.alone = calls_of(probe)->has_context
                                                        ? entries->request_allocation
                                                        : entries->count_allocation,
                                           .recording = entries->request_allocation,
                                           .parallel = entries->parallel_allocation};
    return objects_observe(objects_of(probe->base), observer);
}

static struct error *configure(struct probe *probe)
{
    struct proc_status status;
    TRY(proc_read_status(probe->plan->process->pid, &status));
    if (status.shadow_stack)
        return error_new("it uses a shadow stack, which would reject the return from a traced "
                         "call. A plain profile works");
    ((struct trace_head *)probe->head)->config =
        (struct trace_config){.shared = probe->shared_address,
                              .cookie = probe->plan->injection.journal.header.cookie,
                              .has_context = calls_of(probe)->has_context,
                              .records_objects = objects_of(probe->base)->records_all};
    return NULL;
}

static struct error *hook_pauses(struct plan *plan, struct trace_head *head)
{
    const struct image *ruby = &plan->ruby.image;
    AUTO(ruby_sites_deinit) struct ruby_sites sites = {0};
    TRY(ruby_find_gc_flags(&plan->vm, &head->config.gc_flags));
    TRY(ruby_find_pauses(&sites, ruby, head->config.gc_flags - plan->vm.objspace, &plan->sites));
    return stubs_write_hooks(
        injection_stub_area(&plan->injection), ruby, &sites,
        &(struct hook_targets){.functions[HOOK_GC] = head->entries.look_at_gc});
}

static struct error *write_frame(struct plan *plan, struct trace_head *head, uint64_t *entry)
{
    uint64_t code = journal_code(&plan->injection.journal);
    struct call_frame frame = {.locals = sizeof(struct wrapper_frame),
                               .cookie_offset = AT_WRAPPER_COOKIE,
                               .body = code + head->entries.wrap_call,
                               .returned = code + head->entries.call_returned};
    TRY(stubs_write_call_frame(injection_stub_area(&plan->injection), &plan->ruby.image, &frame));
    head->config.return_address = frame.return_address;
    head->config.epilogue = frame.epilogue;
    head->config.frame_bytes = frame.bytes;
    *entry = frame.entry;
    return NULL;
}

/* The entry that counts this function in assembly alone; 0 for none. */
static uint32_t quick_entry(const struct trace_head *head, const struct tracer *tracer,
                            const struct tracer_config *config)
{
    if (head->config.has_context || tracer->group != GROUP_MEMORY || config->first)
        return 0;
    return config->measure == MEASURE_CALLS  ? head->entries.note_free
           : config->measure == MEASURE_SIZE ? head->entries.note_malloc
                                             : 0;
}

static struct error *write_entry(struct plan *plan, struct trace_head *head,
                                 const struct tracer *tracer, uint32_t number, uint64_t wrapping,
                                 uint64_t *entry)
{
    const struct tracer_config *config = &head->config.tracers[number];
    uint32_t quick = quick_entry(head, tracer, config);
    size_t meter =
        offsetof(struct trace_shared, counts[0].meters) + config->meter * sizeof(struct meter);
    uint64_t noting =
        journal_code(&plan->injection.journal) + (quick ? quick : head->entries.note_call);
    return stubs_write_numbered_entry(injection_stub_area(&plan->injection),
                                      config->measure >= FIRST_WRAPPED_MEASURE ? wrapping : noting,
                                      number, quick ? (uint32_t)meter : 0, entry);
}

static struct error *write_entries(struct plan *plan, struct trace_head *head)
{
    uint64_t wrapping = 0, entry = 0;
    uint32_t number = 0;
    TRY(write_frame(plan, head, &wrapping));
    EACH_TRACER (tracer) {
        for (const struct traced_function *each = tracer->functions; each->name; each++) {
            if (number == TRACER_LIMIT || tracer_meter(tracer + 1) > METER_LIMIT)
                return error_new("the table of tracers has outgrown TRACER_LIMIT or METER_LIMIT");
            head->config.tracers[number] =
                (struct tracer_config){(uint8_t)each->measure, (uint8_t)tracer_meter(tracer),
                                       each->first, each->second, each->rank};
            TRY(write_entry(plan, head, tracer, number++, wrapping, &entry));
            TRY(VEC_PUSH(&plan->library_hooks,
                         (struct import_hook){.name = each->name,
                                              .function.wrapper = entry,
                                              .from_outside = each->is_inner}));
        }
    }
    return NULL;
}

/* If the allocator cannot be found, no call of malloc counts as nested in calloc. */
static void find_calloc(struct plan *plan, struct trace_head *head)
{
    struct trace_config *config = &head->config;
    AUTO(allocator_deinit) struct allocator allocator = {0};
    struct range bounds;
    error_destroy(allocator_find(&allocator, &plan->ruby.image, &plan->survey.maps));
    if (image_function(&allocator.image, image_symbol(&allocator.image, "calloc"), &bounds)) {
        config->calloc_start = bounds.start;
        config->calloc_bytes = bounds.end - bounds.start;
    }
}

struct error *calls_plan(struct probe *probe)
{
    TRY(configure(probe));
    find_calloc(probe->plan, probe->head);
    TRY(hook_pauses(probe->plan, probe->head));
    return write_entries(probe->plan, probe->head);
}
