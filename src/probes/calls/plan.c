#include "../../session/detours.h"
#include "memattach/arch/pauses.h"
#include "memattach/arch/x86_64/borrowed_frame.h"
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

#define ENTRY_ALIGNMENT 16

struct hook_list VEC(struct import_hook);

/* Only the objects of requests are followed to their end. The hooks on undone moves stay, because
 * the VM counts those as allocations. */
static void drop_free_hooks(struct ruby_sites *sites)
{
    size_t kept = 0;
    VEC_EACH (hook, &sites->hooks)
        if (hook->kind != HOOK_FREE)
            sites->hooks.items[kept++] = *hook;
    sites->hooks.count = kept;
}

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
                              .requests = requests};
    return NULL;
}

struct error *tracing_place_agent(struct plan *plan, const struct settings *settings)
{
    bool requests = settings->trace->wants_requests;
    size_t state =
        requests ? sizeof(struct trace_state) : offsetof(struct trace_state, request_changes);
    TRY(place_agent(plan, settings, agent_trace_image, agent_trace_image_end, state));

    struct objects_entries *entries = &((struct objects_head *)plan->injection.code)->entries;
    const struct trace_entries *own = &trace_head_of(plan)->entries;
    entries->allocation_2_5 = entries->allocation_3_0 = entries->allocation_3_2 =
        requests ? own->request_allocation : own->count_allocation;
    entries->parallel_allocation_3_0 = entries->parallel_allocation_3_2 = own->parallel_allocation;
    if (!requests)
        drop_free_hooks(&plan->sites);
    return configure(plan, requests);
}

static struct error *hook_pause_site(struct journal *journal, struct x86_code *code,
                                     const struct detour *site, uint64_t function)
{
    const struct x86_instruction *replaced = &site->moved[0];
    struct hook hook = {HOOK_GC, RDI, *site};
    if (replaced->operation != OP_CALL)
        return add_jump(journal, site, emit_call_stub(code, &hook, function));
    struct x86_code patch = PATCH_AT(x86_end(replaced) - sizeof(int32_t));
    x86_emit_displacement(&patch, x86_here(code));
    x86_emit_call(code, function);
    x86_emit_jump(code, replaced->target);
    return add_patch(journal, ENTRY_DISPLACEMENT, replaced, &patch);
}

static struct error *hook_pauses(struct plan *plan, struct x86_code *code)
{
    struct trace_head *head = trace_head_of(plan);
    AUTO(vec_deinit) struct pause_sites sites = {0};
    TRY(ruby_find_gc_flags(&plan->vm, &head->config.gc_flags));
    TRY(ruby_find_pauses(&sites, &plan->ruby.image, head->config.gc_flags - plan->vm.objspace,
                         &plan->sites));
    VEC_EACH (site, &sites.list)
        TRY(hook_pause_site(&plan->injection.journal, code, site,
                            code->address + head->entries.look_at_gc));
    return NULL;
}

/* Builds the borrowed frame, unless the switch is off. */
static struct error *emit_frame(struct plan *plan, struct x86_code *code, uint64_t *start)
{
    struct trace_head *head = trace_head_of(plan);
    struct journal *journal = &plan->injection.journal;
    struct borrowed_frame frame;
    TRY(borrowed_frame_find(&frame, &plan->ruby.image, sizeof(struct wrapper_frame)));
    head->config.return_address = frame.return_address;
    head->config.way_out = frame.way_out;
    head->config.frame_bytes = frame.bytes;

    uint64_t pass = x86_here(code);
    x86_emit_jump_to_register(code, R11);
    *start = x86_here(code);
    x86_emit_test_word_at(code, journal_data(journal));
    x86_emit_branch(code, IF_ZERO, pass);
    for (size_t i = 0; i < frame.prologue_length; i++)
        x86_emit_bytes(code, frame.prologue[i].bytes, frame.prologue[i].size);
    x86_emit_load_address(code, frame.link, code->address + head->entries.call_returned);
    x86_emit_jump(code, code->address + head->entries.wrap_call);
    return journal_add_wrapper(journal, frame.return_address, frame.way_out, AT_WRAPPER_COOKIE);
}

/* 0 if there is none for this function. */
static uint32_t quick_entry(const struct trace_head *head, const struct tracer *tracer,
                            const struct probe *probe)
{
    if (head->config.requests || tracer->group != GROUP_MEMORY || probe->first)
        return 0;
    return probe->measure == MEASURE_CALLS  ? head->entries.note_free
           : probe->measure == MEASURE_SIZE ? head->entries.note_malloc
                                            : 0;
}

static uint64_t emit_entry(struct x86_code *code, const struct trace_head *head,
                           const struct tracer *tracer, uint32_t number, uint64_t wrapping)
{
    const struct probe *probe = &head->config.probes[number];
    uint32_t quick = quick_entry(head, tracer, probe);
    x86_emit_alignment(code, ENTRY_ALIGNMENT);
    uint64_t start = x86_here(code);
    x86_emit_constant(code, R10, number);
    if (quick)
        x86_emit_constant(code, R9,
                          (uint32_t)(offsetof(struct trace_shared, counts[0].meters) +
                                     probe->meter * sizeof(struct meter)));
    x86_emit_jump(code, probe->measure >= FIRST_WRAPPED_MEASURE
                            ? wrapping
                            : code->address + (quick ? quick : head->entries.note_call));
    return start;
}

static struct error *emit_entries(struct plan *plan, struct x86_code *code, struct hook_list *hooks)
{
    struct trace_head *head = trace_head_of(plan);
    uint64_t wrapping = 0;
    TRY(emit_frame(plan, code, &wrapping));
    EACH_TRACER (tracer) {
        for (const struct traced_function *each = tracer->functions; each->name; each++) {
            uint32_t number = (uint32_t)hooks->count;
            if (number == TRACER_LIMIT || tracer_meter(tracer + 1) > METER_LIMIT)
                return error_new("the table of tracers has outgrown TRACER_LIMIT or METER_LIMIT");
            head->config.probes[number] =
                (struct probe){(uint8_t)each->measure, (uint8_t)tracer_meter(tracer), each->first,
                               each->second, each->rank};
            uint64_t entry = emit_entry(code, head, tracer, number, wrapping);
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
    struct x86_code code = stubs_begin(injection);
    AUTO(vec_deinit) struct hook_list hooks = {0};
    find_calloc(plan);
    TRY(hook_pauses(plan, &code));
    TRY(emit_entries(plan, &code, &hooks));
    TRY(stubs_end(injection, &code));
    return imports_create(&plan->imports, injection, plan->process, &plan->survey.maps,
                          &plan->ruby.image, hooks.items, hooks.count);
}

/* A filter might kill for a call that the process never makes. From 3.1, each GC reads a clock of
 * CPU time. */
static void choose_system_calls(struct plan *plan, const struct tracee *tracee)
{
    struct trace_config *config = &trace_head_of(plan)->config;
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
    if (trace_head_of(plan)->config.requests)
        choose_system_calls(plan, tracee);
    struct ruby_threads threads;
    if (ruby_find_threads(&plan->vm, thread_pointer, &threads))
        trace_head_of(plan)->config.context_thread = threads.thread_in_context;
}
