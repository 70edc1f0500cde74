#include "memattach/base/scope.h"
#include "memattach/malloc/allocator.h"
#include "memattach/model/trace.h"
#include "memattach/os/tracee/seccomp.h"
#include "memattach/ruby/gc.h"
#include "memattach/ruby/outside.h"
#include "tracing.h"

#include <string.h>
#include <sys/resource.h>
#include <time.h>

struct hook_list VEC(struct import_hook);

static struct error *configure(struct plan *plan, bool requests)
{
    struct proc_status status;
    TRY(proc_read_status(plan->process->pid, &status));
    if (status.shadow_stack)
        return error_new("it has a shadow stack, which would take a traced call's return for an "
                         "attack. A plain profile works");
    const struct journal_header *journal = &plan->injection.journal.header;
    trace_head_of(plan)->config =
        (struct trace_config){.shared = journal->shared + plan->ring_bytes,
                              .cookie = journal->cookie,
                              .has_context = requests};
    if (requests)
        context_config_of(plan)->shared =
            journal->shared + plan->ring_bytes + sizeof(struct trace_shared);
    return NULL;
}

struct error *tracing_place_agent(struct plan *plan, const struct settings *settings)
{
    bool requests = settings->trace->wants_requests;
    size_t state = agent_state_through(requests ? "context" : "calls");
    TRY(place_agent(plan, settings, &agent_probes_image, state));

    struct objects_entries *entries = &((struct objects_head *)plan->injection.code)->entries;
    const struct trace_entries *own = &trace_head_of(plan)->entries;
    entries->allocation_2_5 = entries->allocation_3_0 = entries->allocation_3_2 =
        requests ? own->request_allocation : own->count_allocation;
    entries->parallel_allocation_3_0 = entries->parallel_allocation_3_2 = own->parallel_allocation;
    return configure(plan, requests);
}

static struct error *hook_pauses(struct plan *plan)
{
    struct trace_head *head = trace_head_of(plan);
    const struct image *ruby = &plan->ruby.image;
    AUTO(ruby_sites_deinit) struct ruby_sites sites = {0};
    TRY(ruby_find_gc_flags(&plan->vm, &head->config.gc_flags));
    TRY(ruby_find_pauses(&sites, ruby, head->config.gc_flags - plan->vm.objspace, &plan->sites));
    return stubs_write_hooks(
        injection_stub_area(&plan->injection), ruby, &sites,
        &(struct hook_targets){.functions[HOOK_GC] = head->entries.look_at_gc});
}

static struct error *write_frame(struct plan *plan, uint64_t *entry)
{
    struct trace_head *head = trace_head_of(plan);
    uint64_t code = journal_code(&plan->injection.journal);
    struct call_frame frame = {.locals = sizeof(struct wrapper_frame),
                               .cookie_offset = AT_WRAPPER_COOKIE,
                               .body = code + head->entries.wrap_call,
                               .returned = code + head->entries.call_returned};
    TRY(stubs_write_call_frame(injection_stub_area(&plan->injection), &plan->ruby.image, &frame));
    head->config.return_address = frame.return_address;
    head->config.way_out = frame.epilogue;
    head->config.frame_bytes = frame.bytes;
    *entry = frame.entry;
    return NULL;
}

/* 0 if there is none for this function. */
static uint32_t quick_entry(const struct trace_head *head, const struct tracer *tracer,
                            const struct tracer_config *probe)
{
    if (head->config.has_context || tracer->group != GROUP_MEMORY || probe->first)
        return 0;
    return probe->measure == MEASURE_CALLS  ? head->entries.note_free
           : probe->measure == MEASURE_SIZE ? head->entries.note_malloc
                                            : 0;
}

static struct error *write_entry(struct plan *plan, const struct tracer *tracer, uint32_t number,
                                 uint64_t wrapping, uint64_t *entry)
{
    const struct trace_head *head = trace_head_of(plan);
    const struct tracer_config *probe = &head->config.tracers[number];
    uint32_t quick = quick_entry(head, tracer, probe);
    size_t meter =
        offsetof(struct trace_shared, counts[0].meters) + probe->meter * sizeof(struct meter);
    uint64_t noting =
        journal_code(&plan->injection.journal) + (quick ? quick : head->entries.note_call);
    return stubs_write_numbered_entry(injection_stub_area(&plan->injection),
                                      probe->measure >= FIRST_WRAPPED_MEASURE ? wrapping : noting,
                                      number, quick ? (uint32_t)meter : 0, entry);
}

static struct error *write_entries(struct plan *plan, struct hook_list *hooks)
{
    struct trace_head *head = trace_head_of(plan);
    uint64_t wrapping = 0, entry = 0;
    TRY(write_frame(plan, &wrapping));
    EACH_TRACER (tracer) {
        for (const struct traced_function *each = tracer->functions; each->name; each++) {
            uint32_t number = (uint32_t)hooks->count;
            if (number == TRACER_LIMIT || tracer_meter(tracer + 1) > METER_LIMIT)
                return error_new("the table of tracers has outgrown TRACER_LIMIT or METER_LIMIT");
            head->config.tracers[number] =
                (struct tracer_config){(uint8_t)each->measure, (uint8_t)tracer_meter(tracer),
                                       each->first, each->second, each->rank};
            TRY(write_entry(plan, tracer, number, wrapping, &entry));
            TRY(VEC_PUSH(hooks, (struct import_hook){.name = each->name,
                                                     .wrapper = entry,
                                                     .from_outside = each->is_inner}));
        }
    }
    return NULL;
}

/* Without an allocator that can be found, no call is taken for calloc's. */
static void find_calloc(struct plan *plan)
{
    struct trace_config *config = &trace_head_of(plan)->config;
    AUTO(allocator_deinit) struct allocator allocator = {0};
    struct range bounds;
    error_destroy(allocator_find(&allocator, &plan->ruby.image, &plan->survey.maps));
    if (image_function(&allocator.image, image_symbol(&allocator.image, "calloc"), &bounds)) {
        config->calloc_start = bounds.start;
        config->calloc_bytes = bounds.end - bounds.start;
    }
}

struct error *tracing_add_hooks(struct plan *plan)
{
    struct injection *injection = &plan->injection;
    AUTO(vec_deinit) struct hook_list hooks = {0};
    find_calloc(plan);
    TRY(hook_pauses(plan));
    TRY(write_entries(plan, &hooks));
    return imports_create(&plan->imports, injection, plan->process, &plan->survey.maps,
                          &plan->ruby.image, hooks.items, hooks.count);
}

/* A filter might kill for a call that the process never makes. From 3.1, each GC reads a clock of
 * CPU time. */
static void choose_system_calls(struct plan *plan, const struct tracee *tracee)
{
    struct context_config *config = context_config_of(plan);
    uint64_t answer = journal_data(&plan->injection.journal); /* stands for any address */
    config->may_read_clock =
        plan->ruby.layout.series >= 31 ||
        seccomp_allows_all_threads(tracee,
                                   SYSTEM_CALL(clock_gettime, CLOCK_THREAD_CPUTIME_ID, answer));
    config->may_read_usage =
        config->may_read_clock &&
        seccomp_allows_all_threads(tracee, SYSTEM_CALL(getrusage, RUSAGE_THREAD, answer));
}

void tracing_complete_plan(struct plan *plan, const struct tracee *tracee, uint64_t thread_pointer)
{
    if (context_config_of(plan)->shared)
        choose_system_calls(plan, tracee);
    struct ruby_threads threads;
    if (ruby_find_threads(&plan->vm, thread_pointer, &threads))
        context_config_of(plan)->context_thread = threads.thread_in_context;
}
