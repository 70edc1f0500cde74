#include "memattach/session/plan.h"
#include "../probes/calls/tracing.h"
#include "../probes/malloc/native.h"
#include "../probes/objects/classic.h"
#include "buffers.h"
#include "memattach/base/scope.h"
#include "memattach/model/trace.h"
#include "memattach/os/proc/mapped_file.h"
#include "memattach/protocol/malloc.h"
#include "memattach/ruby/refusal.h"
#include "retry.h"

#include <cpuid.h>
#include <string.h>

_Static_assert(sizeof(struct shared_header) <= sizeof(((struct ring_header *)0)->reserved), "ring");

static struct objects_config *config_of(struct plan *plan)
{
    return &((struct objects_head *)plan->injection.code)->config;
}

const struct agent_part *agent_find_part(const struct agent_image *image, const char *name)
{
    const uint64_t *table_bytes = (const uint64_t *)(image->bytes + image->size) - 1;
    const struct agent_part *end = (const struct agent_part *)table_bytes;
    for (const struct agent_part *part = end - *table_bytes / sizeof(*part); part < end; part++)
        if (!strcmp(part->name, name))
            return part;
    return NULL;
}

static bool has_xsave(void)
{
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return ecx & bit_OSXSAVE;
}

struct error *place_agent(struct plan *plan, const struct settings *settings,
                          const struct agent_image *image, size_t state_size)
{
    struct injection *injection = &plan->injection;
    struct injection_sizes sizes = {AGENT_CODE_BYTES, ROUND_UP(state_size, PAGE_BYTES), 0};
    uint64_t shared_bytes = 0;
    TRY(buffers_plan(plan, settings, sizes.data, &shared_bytes));
    sizes.shared = shared_bytes;
    TRY(injection_init(injection, plan->process, &plan->survey.maps, plan->ruby.image.range,
                       sizes));
    injection->code_used = image->size;
    memcpy(injection->code, image->bytes, injection->code_used);
    return NULL;
}

static struct error *stubs_write(struct plan *plan, const struct settings *settings)
{
    struct injection *injection = &plan->injection;
    const struct objects_entries *entries =
        &((const struct objects_head *)injection->code)->entries;
    uint64_t state = journal_data(&injection->journal);
    unsigned series = plan->ruby.layout.series;
    bool sampling = settings->sample_rate > 1, ractors = plan->vm.at.single_ractor;
    uint32_t parallel_allocation = sampling       ? entries->parallel_sampled_allocation
                                   : series >= 32 ? entries->parallel_allocation_3_2
                                                  : entries->parallel_allocation_3_0;
    struct hook_targets targets = {
        .functions = {[HOOK_UNDONE_MOVE] = entries->undone_move,
                      [HOOK_THREAD_START] = entries->thread_start,
                      [HOOK_THREAD_END] = entries->thread_end},
        .allocation = {sampling       ? entries->sampled_allocation
                       : series >= 32 ? entries->allocation_3_2
                       : series >= 30 ? entries->allocation_3_0
                                      : entries->allocation_2_5,
                       ractors ? parallel_allocation : 0,
                       state + offsetof(struct objects_state, allocation_registers),
                       sampling ? state + offsetof(struct objects_state, allocations_to_skip) : 0},
        .free = {sampling ? entries->sampled_free : entries->free,
                 ractors && !sampling ? entries->parallel_free : 0,
                 state + offsetof(struct objects_state, free_registers), 0},
        .hold_lane = entries->hold_lane,
        .single_ractor = plan->vm.at.single_ractor,
    };
    return stubs_write_hooks(injection_stub_area(injection), &plan->ruby.image, &plan->sites,
                             &targets);
}

static struct error *prepare_injection(struct plan *plan, const struct settings *settings)
{
    size_t state = agent_state_through(settings->native ? "malloc" : "objects");
    plan->is_trace = settings->trace;
    TRY(plan->is_trace ? tracing_place_agent(plan, settings)
                       : place_agent(plan, settings, &agent_probes_image, state));
    /* The seed will be in registers, so it must differ from both of the journal's marks. */
    const struct journal_header *journal = &plan->injection.journal.header;
    *config_of(plan) = (struct objects_config){.busy_mark = journal->busy_mark,
                                               .layout = plan->ruby.layout,
                                               .sample_rate = settings->sample_rate,
                                               .stack_rate = settings->stack_rate,
                                               .seed = journal->cookie + journal->busy_mark,
                                               .has_xsave = has_xsave()};
    struct error *error = stubs_write(plan, settings);
    plan->stubs_failed = error;
    TRY(error);
    return plan->is_trace ? tracing_add_hooks(plan) : native_plan(plan, settings);
}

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

static struct error *explain_refusal(const struct plan *plan, struct error *error)
{
    const struct image *image = &plan->ruby.image;
    const struct mapping *mapping = maps_find(&plan->survey.maps, image->range.start);
    AUTO_CLOSE int file = -1;
    error_destroy(mapped_file_open(plan->process->pid, mapping, &file));
    return error_prefix(ruby_explain_refusal(error, image, file),
                        "this build of Ruby %s is not supported: ", plan->ruby.version);
}

static struct error *make(struct plan *plan, const struct process *process,
                          const struct settings *settings)
{
    plan->process = process;
    TRY(process_check_access(process));
    TRY(budget_check_own_headroom());
    TRY(survey_take(&plan->survey, process));
    TRY(ruby_find(&plan->ruby, &process->memory, &plan->survey.maps));
    TRY(ruby_choose_layout(&plan->ruby));
    TRY(check_unpatched(plan));
    if (ruby_is_classic(&plan->ruby.layout) && settings->trace)
        return error_new("`memattach trace` needs Ruby 2.5 or later, and it runs %s. A plain "
                         "profile works",
                         plan->ruby.version);
    if (ruby_is_classic(&plan->ruby.layout) && settings->native)
        return error_new("--native needs Ruby 2.5 or later, and it runs %s. Leave that out",
                         plan->ruby.version);
    if (ruby_is_classic(&plan->ruby.layout))
        return classic_plan(plan, settings);
    TRY(ruby_vm_locate(&plan->vm, &plan->ruby));
    struct site_options options = {
        .force_slow = settings->force_slow_path,
        .ractors = plan->vm.at.single_ractor,
        .skip_frees = settings->trace && !settings->trace->wants_requests,
        .thread_ends = settings->native || (settings->trace && settings->trace->wants_requests),
        .thread_starts = settings->native};
    struct error *error = ruby_find_sites(&plan->sites, &plan->ruby.image, options);
    return error ? explain_refusal(plan, error) : prepare_injection(plan, settings);
}

struct error *plan_make(struct plan *plan, const struct process *process,
                        const struct settings *settings)
{
    struct error *error = make(plan, process, settings);
    if (!error || !plan->stubs_failed || settings->force_slow_path)
        return error;
    /* The hooks of fast paths may be what did not fit. */
    error_destroy(error);
    plan_deinit(plan);
    struct settings slow = *settings;
    slow.force_slow_path = true;
    return make(plan, process, &slow);
}

struct error *plan_complete(struct plan *plan, struct tracee *tracee)
{
    if (ruby_is_classic(&plan->ruby.layout))
        return NULL;
    struct user_regs_struct registers;
    TRY(thread_get_registers(tracee_thread(tracee, plan->process->pid), &registers));
    TRY(ruby_vm_check_frames(&plan->vm, registers.fs_base));
    config_of(plan)->at = plan->vm.at;
    native_complete(plan, registers.fs_base);
    if (plan->is_trace)
        tracing_complete_plan(plan, tracee, registers.fs_base);
    return NULL;
}

static struct error *rehearse_once(struct plan *plan, const struct settings *settings)
{
    struct tracee tracee;
    struct error *error = tracee_stop(&tracee, plan->process);
    if (!error)
        error = plan_complete(plan, &tracee);
    if (!error)
        error = injection_check(&plan->injection, &tracee, settings->allow_seccomp);
    tracee_resume(&tracee);
    return error;
}

struct error *plan_rehearse(struct plan *plan, const struct settings *settings)
{
    for (int tries = 1;; tries++) {
        struct error *error = rehearse_once(plan, settings);
        if (!awaits_retry(error, tries))
            return error;
    }
}

void plan_deinit(struct plan *plan)
{
    native_plan_destroy(plan->native);
    imports_destroy(plan->imports);
    injection_deinit(&plan->injection);
    ruby_sites_deinit(&plan->sites);
    ruby_deinit(&plan->ruby);
    survey_deinit(&plan->survey);
    *plan = (struct plan){0};
}
