/* A running thread may be halfway through a change to an object, or hold a lock of malloc's. So the
 * copy's one thread takes the place of each in turn, and runs on to its next allocation or system
 * call. That is usually microseconds away, and nothing that it does can be seen outside the copy.
 * One that is in a GC finishes that on the way.
 */
#include "memattach/base/scope.h"
#include "snapshot_job.h"

/* A thread that has neither allocated nor called the kernel for so long is only computing. */
#define RUN_SECONDS 0.25
#define RED_ZONE_BYTES 128
#define BREAKPOINT 0xcc
#define STACK_SCAN_LIMIT (UINT64_C(16) << 20)

struct error *spill_registers(struct copy *copy, const struct user_regs_struct *registers,
                              uint64_t *top)
{
    *top = (registers->rsp - RED_ZONE_BYTES - sizeof(*registers)) & ~UINT64_C(7);
    return copy_write(copy, *top, registers, sizeof(*registers));
}

static struct error *remove_hooks(struct snapshot_job *job)
{
    VEC_EACH (journal, &job->survey.journals)
        VEC_EACH (entry, &journal->entries)
            if (entry->kind != ENTRY_WRAPPER_RETURN && maps_find(&job->copy.maps, entry->address))
                TRY(copy_write(&job->copy, entry->address, entry->original, entry->size));
    return NULL;
}

/* In the copy, whose code is original even if the process is being profiled. */
static struct error *find_safe_points(struct snapshot_job *job)
{
    static const char *const allocators[] = {"ruby_xmalloc", "ruby_xmalloc2", "ruby_xcalloc",
                                             "ruby_xrealloc2"};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    AUTO(ruby_sites_deinit) struct ruby_sites sites = {0};
    TRY(ruby_find(&ruby, &job->copy.process.memory, &job->copy.maps));
    /* Without them a thread may run into a GC, which only costs another try. */
    error_destroy(ruby_find_sites(&sites, &ruby.image, (struct site_options){.force_slow = true}));
    VEC_EACH (guard, &sites.guards)
        TRY(addresses_add(&job->safe_points, guard->branch.address));
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (image_symbol(&ruby.image, allocators[i]))
            TRY(addresses_add(&job->safe_points, image_symbol(&ruby.image, allocators[i])));
    return NULL;
}

/* Exchanges the first byte at each safe point with one of `bytes`. */
static struct error *swap_bytes(struct snapshot_job *job, uint8_t *bytes)
{
    VEC_EACH (point, &job->safe_points) {
        uint8_t found = 0;
        memory_read(&job->copy.process.memory, *point, &found, 1);
        TRY(copy_write(&job->copy, *point, bytes, 1));
        *bytes++ = found;
    }
    return NULL;
}

static struct error *run_on(struct snapshot_job *job, struct thread_context *thread)
{
    struct copy *copy = &job->copy;
    double limit = process_cpu_seconds(&copy->process) + RUN_SECONDS;
    enum copy_event event = COPY_RUNNING;
    thread->registers.orig_rax = UINT64_MAX;
    TRY(thread_load(&copy->thread, thread));
    TRY(copy_continue(copy));
    while (event == COPY_RUNNING) {
        TRY(job_check(job));
        bool overdue = process_cpu_seconds(&copy->process) > limit;
        if (overdue)
            TRY(copy_interrupt(copy));
        TRY(copy_wait(copy, &event));
        if (event == COPY_INTERRUPTED && !overdue) { /* one that was meant for the last thread */
            TRY(copy_continue(copy));
            event = COPY_RUNNING;
        }
    }
    if (event == COPY_CRASHED)
        return error_of(ERROR_AGAIN, "a thread could not go on in the forked copy");
    return thread_get_registers(&copy->thread, &thread->registers);
}

static struct error *note_stack(struct snapshot_job *job, const struct user_regs_struct *registers)
{
    struct heap_config *config = &job->config;
    const struct mapping *stack = maps_find(&job->copy.maps, registers->rsp);
    uint64_t top = 0;
    if (registers->fs_base == job->main_thread.fs_base) {
        job->main_thread = *registers;
    } else if (stack && config->stack_count < HEAP_STACK_LIMIT) {
        TRY(spill_registers(&job->copy, registers, &top));
        config->stacks[config->stack_count].start = top;
        config->stacks[config->stack_count++].end = MIN(stack->end, top + STACK_SCAN_LIMIT);
    }
    return NULL;
}

struct error *job_settle(struct snapshot_job *job)
{
    job->config.stack_count = 0;
    TRY(remove_hooks(job));
    if (!job->running.count)
        return NULL;
    if (!job->safe_points.count)
        TRY(find_safe_points(job));

    AUTO(vec_deinit) struct VEC(uint8_t) bytes = {0};
    while (bytes.count < job->safe_points.count)
        TRY(VEC_PUSH(&bytes, BREAKPOINT));
    TRY(swap_bytes(job, bytes.items));
    VEC_EACH (thread, &job->running) {
        TRY(run_on(job, thread));
        TRY(note_stack(job, &thread->registers));
    }
    if (is_collecting(job, &job->copy.process))
        return error_of(ERROR_AGAIN, "it was collecting garbage, for too long to wait");
    return swap_bytes(job, bytes.items);
}
