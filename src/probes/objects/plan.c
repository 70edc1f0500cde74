/* Hooks the allocator of Ruby 2.5 and later. */
#include "memattach/base/scope.h"
#include "memattach/port/intrinsics.h"
#include "objects.h"

static struct error *adapt(const struct ruby *ruby, const struct probe_ops **ops)
{
    if (ruby->layout.is_classic)
        *ops = &classic_objects_probe;
    return NULL;
}

struct error *objects_observe(struct objects *objects, struct allocation_observer observer)
{
    if (objects->observer.parallel)
        return error_new("only one probe at a time can observe every allocation");
    if (objects->probe.plan->settings->sample_rate > 1)
        return error_new("objects cannot be sampled while another probe counts all of them");
    objects->observer = observer;
    return NULL;
}

static struct error *explain_refusal(const struct plan *plan, struct error *error)
{
    const struct image *image = &plan->ruby.image;
    const struct mapping *mapping = maps_find(&plan->survey.maps, image->range.start);
    AUTO_CLOSE int file = -1;
    error_destroy(mapped_file_open(plan->process->pid, mapping, &file));
    return error_prefix(ruby_explain_refusal(error, image, file),
                        "this build of Ruby %s is not supported: ", plan->ruby.version);
}

static struct error *find_sites(struct objects *objects, bool force_slow)
{
    struct plan *plan = objects->probe.plan;
    struct site_options options = {.force_slow = force_slow,
                                   .ractors = plan->vm.at.single_ractor,
                                   .skip_frees = !objects_uses_ring(objects),
                                   .thread_ends = objects->thread_ends,
                                   .thread_starts = objects->thread_starts,
                                   .refills = plan->settings->samples_refills && !force_slow &&
                                              plan->settings->sample_rate >= LEAST_REFILL_RATE,
                                   .transient_heap = objects->transient_heap};
    struct error *error = ruby_find_sites(&plan->sites, &plan->ruby.image, options);
    return error ? explain_refusal(plan, error) : NULL;
}

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    struct objects *objects = objects_of(probe);
    struct plan *plan = probe->plan;
    objects->records_all |= probe->is_chosen;
    demand->least_buffer = RING_LEAST_BYTES;
    demand->most_buffer =
        objects_uses_ring(objects) && !plan->settings->keeps_watch ? RING_BYTES : RING_LEAST_BYTES;
    TRY(ruby_vm_locate(&plan->vm, &plan->ruby));
    return find_sites(objects, plan->settings->force_slow_path);
}

static struct hook_route allocation_route(const struct objects *objects,
                                          const struct objects_entries *entries)
{
    const struct probe *probe = &objects->probe;
    const struct ruby_layout *layout = &probe->plan->ruby.layout;
    const struct allocation_observer *observer = &objects->observer;
    struct hook_route route = {.saved = probe->state +
                                        offsetof(struct objects_state, allocation_registers)};
    if (probe->plan->sites.page_freelist) {
        route.exclusive = entries->refill;
    } else if (observer->parallel) {
        route.exclusive = objects->records_all ? observer->recording : observer->alone;
        route.parallel = observer->parallel;
    } else if (probe->plan->settings->sample_rate > 1) {
        route.exclusive = entries->sampled_allocation;
        route.parallel = entries->parallel_sampled_allocation;
        route.countdown = probe->state + offsetof(struct objects_state, allocations_to_skip);
    } else if (layout->slots_vary) {
        route.exclusive = entries->allocation_any_size;
        route.parallel = entries->parallel_allocation_any_size;
    } else {
        route.exclusive = layout->context_is_thread_local ? entries->allocation_one_size
                                                          : entries->allocation_global_context;
        route.parallel = entries->parallel_allocation_one_size;
    }
    if (!probe->plan->vm.at.single_ractor)
        route.parallel = 0;
    return route;
}

static void configure(struct objects *objects)
{
    const struct plan *plan = objects->probe.plan;
    const struct settings *settings = plan->settings;
    const struct journal_header *journal = &plan->injection.journal.header;
    objects->counts_followed = settings->sample_rate > 1 && !plan->sites.page_freelist;
    /* The seed will be in registers, so it must differ from both of the journal's marks. */
    ((struct objects_head *)objects->probe.head)->config =
        (struct objects_config){.busy_mark = journal->busy_mark,
                                .layout = plan->ruby.layout,
                                .sample_rate = settings->sample_rate,
                                .stack_rate = settings->stack_rate,
                                .seed = journal->cookie + journal->busy_mark,
                                .follows_pace = settings->samples_refills,
                                .thins_stacks = settings->thins_stacks,
                                .counts_followed = objects->counts_followed,
                                .vector_mode = vector_mode_of_cpu(),
                                .page_freelist = plan->sites.page_freelist,
                                .page_free_slots = plan->sites.page_free_slots};
}

static struct error *write_stubs(struct probe *probe)
{
    struct plan *plan = probe->plan;
    const struct objects_entries *entries = &((struct objects_head *)probe->head)->entries;
    bool sampling = plan->settings->sample_rate > 1, ractors = plan->vm.at.single_ractor;
    struct hook_targets targets = {
        .functions = {[HOOK_UNDONE_MOVE] = entries->undone_move,
                      [HOOK_THREAD_START] = entries->thread_start,
                      [HOOK_THREAD_END] = entries->thread_end,
                      [HOOK_TRANSIENT] = entries->transient_allocation},
        .allocation = allocation_route(objects_of(probe), entries),
        .free = {.exclusive = sampling ? entries->sampled_free : entries->free,
                 .parallel = ractors && !sampling ? entries->parallel_free : 0,
                 .saved = probe->state + offsetof(struct objects_state, free_registers)},
        .hold_lane = entries->hold_lane,
        .single_ractor = plan->vm.at.single_ractor,
    };
    configure(objects_of(probe));
    return stubs_write_hooks(injection_stub_area(&plan->injection), &plan->ruby.image, &plan->sites,
                             &targets);
}

static struct error *plan_hooks(struct probe *probe)
{
    struct plan *plan = probe->plan;
    struct error *error = write_stubs(probe);
    if (!error || plan->settings->force_slow_path)
        return error;

    /* The hooks of fast paths may be what did not fit. No other probe has added anything yet. */
    error_destroy(error);
    plan->injection.journal.entries.count = 0;
    plan->injection.code_used = probe->ops->image->size;
    ruby_sites_deinit(&plan->sites);
    TRY(find_sites(objects_of(probe), true));
    return write_stubs(probe);
}

static struct error *complete(struct probe *probe, struct tracee *tracee)
{
    struct plan *plan = probe->plan;
    struct registers registers;
    TRY(thread_get_registers(tracee_thread(tracee, plan->process->pid), &registers));
    plan->thread_pointer = registers_thread_pointer(&registers);
    TRY(ruby_vm_check_frames(&plan->vm, plan->thread_pointer));
    ((struct objects_head *)probe->head)->config.at = plan->vm.at;
    return NULL;
}

const struct probe_ops objects_probe = {
    .size = sizeof(struct objects),
    .image = &agent_probes_image,
    .part = "objects",
    .adapt = adapt,
    .demand = demand,
    .fit = objects_fit,
    .plan = plan_hooks,
    .complete = complete,
    .start = objects_start,
    .resume = objects_resume,
    .drain = objects_drain,
    .set_aside = objects_set_aside,
    .replay = objects_replay,
    .tick = objects_tick,
    .read = objects_read,
    .measure_step = objects_measure_step,
    .fill = objects_fill,
    .deinit = objects_deinit,
};
