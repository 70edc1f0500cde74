/* The calls probe: reads the agent's counts, and adds what /proc knows of the process. */
#include "calls.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <string.h>

/* The time between looks for database and cache clients. They cannot wait until the end, because a
 * process that has exited shows none. */
#define LOOK_SECONDS 0.05

static struct error *adapt(const struct ruby *ruby, const struct probe_ops **ops)
{
    (void)ops;
    if (!ruby->layout.is_classic)
        return NULL;
    return error_new("`memattach trace` needs Ruby 2.5 or later, and it runs %s. A plain "
                     "profile works",
                     ruby->version);
}

static void note_hooked_groups(const struct probe *probe)
{
    uint32_t groups = 0;
    EACH_TRACER (tracer)
        for (const struct traced_function *each = tracer->functions; each->name; each++)
            groups |= (uint32_t)imports_has_caller(probe->plan->imports, each->name)
                      << tracer->group;
    __atomic_store_n(&calls_of(probe)->hooked_groups, groups, __ATOMIC_RELAXED);
}

static void note_file(void *context, const char *path)
{
    struct calls *calls = context;
    calls->loaded_clients |= clients_in_file(path);
}

static void note_libraries(struct calls *calls)
{
    uint64_t library_bytes = proc_library_bytes(calls->reader.pid);
    if (library_bytes == calls->library_bytes)
        return;
    AUTO(maps_deinit) struct maps maps = {0};
    if (succeeded(maps_read(&maps, calls->reader.pid)))
        calls->library_bytes = library_bytes;
    VEC_EACH (mapping, &maps.list)
        if (mapping->executable)
            note_file(calls, mapping->name);
}

static struct clients known_clients(const struct calls *calls)
{
    return (struct clients){__atomic_load_n(&calls->hooked_groups, __ATOMIC_RELAXED),
                            calls->loaded_clients, !calls->features.variable};
}

/* With the attachment's lock. */
static struct clients find_clients(void *context)
{
    struct calls *calls = context;
    note_libraries(calls);
    ruby_visit_features(&calls->probe.plan->ruby, &calls->features, note_file, calls);
    calls->looked_at = clock_now();
    return known_clients(calls);
}

static struct error *start(struct probe *probe, const struct tracee *tracee)
{
    (void)tracee;
    struct calls *calls = calls_of(probe);
    calls->reader = (struct trace_reader){.shared = probe->shared,
                                          .pid = probe->plan->process->pid,
                                          .find_clients = find_clients,
                                          .context = calls};
    calls->features = ruby_find_features(&probe->plan->vm);
    note_hooked_groups(probe);
    trace_reader_start_clock(&calls->reader);
    return NULL;
}

static void read_usage(struct probe *probe)
{
    note_hooked_groups(probe);
    (void)proc_read_resources(probe->plan->process->pid, &calls_of(probe)->usage);
}

static void read_first_usage(struct probe *probe)
{
    read_usage(probe);
    calls_of(probe)->first_usage = calls_of(probe)->usage;
}

/* The agent counts in place, so there are no events to read. */
static struct error *drain(struct probe *probe, bool last, uint64_t *bytes)
{
    (void)bytes;
    if (last || clock_now() - calls_of(probe)->looked_at > LOOK_SECONDS)
        find_clients(probe);
    return NULL;
}

static struct thread_usage usage_of(const struct probe *probe)
{
    const struct attachment_status *status = attachment_status(probe->attachment);
    const struct proc_resources *start = &calls_of(probe)->first_usage,
                                *end = &calls_of(probe)->usage;
    double cpu_seconds = status->latest.cpu_seconds - status->attached.cpu_seconds;
    return (struct thread_usage){
        .cpu_nanoseconds = (uint64_t)(cpu_seconds * 1e9),
        .user_microseconds = end->user_microseconds - start->user_microseconds,
        .system_microseconds = end->system_microseconds - start->system_microseconds,
        .minor_faults = end->minor_faults - start->minor_faults,
        .major_faults = end->major_faults - start->major_faults,
        .blocks_in = (end->disk_read_bytes - start->disk_read_bytes) / DISK_BLOCK_BYTES,
        .blocks_out = (end->disk_written_bytes - start->disk_written_bytes) / DISK_BLOCK_BYTES};
}

static struct error *warn_about_objects(const struct probe *probe,
                                        const struct trace_process *process, struct profile *notes)
{
    const struct ruby_vm *vm = &probe->plan->vm;
    const struct readings *latest = &attachment_status(probe->attachment)->latest;
    uint64_t seen = trace_objects(&process->span.counts);
    if (!vm->at.counters[0])
        return profile_warn(notes, "unchecked",
                            "The VM's own counter was not found in process %d, so nothing confirms "
                            "that every object was seen.",
                            process->span.pid);
    if (process->vm_allocated <=
        seen + latest->counted_moves + ruby_counter_slack(vm, &latest->counters))
        return NULL;
    /* 2.7 keeps no total of its moves, and only the hooks on frees would see them. */
    bool counts_moves =
        ruby_counts_moves(vm) && !vm->at.total_moved && !objects_uses_ring(objects_of(probe->base));
    return profile_warn(notes, "incomplete",
                        "The VM of process %d counted %lu objects, and memattach saw %lu.%s",
                        process->span.pid, process->vm_allocated, seen,
                        counts_moves ? " This Ruby also counts those that compaction moves." : "");
}

static struct error *warn_about_calls(const struct probe *probe, struct profile *notes)
{
    struct import_facts facts = imports_facts(probe->plan->imports);
    pid_t pid = probe->plan->process->pid;
    if (facts.late_libraries)
        TRY(profile_warn(notes, "late_libraries",
                         "Process %d loaded %zu more libraries during the trace. Calls that they "
                         "made before they were hooked are not counted.",
                         pid, facts.late_libraries));
    if (facts.missed_slots)
        TRY(profile_warn(
            notes, "missed_calls",
            "In process %d, %zu imports of traced functions could not be hooked, so some "
            "calls are not counted.",
            pid, facts.missed_slots));
    return NULL;
}

/* `runs` are the GCs that started within a timed pause. One may be under way at either end. */
static struct error *warn_about_gc(const struct probe *probe, uint64_t runs, uint64_t gcs,
                                   struct profile *notes)
{
    if (!calls_of(probe)->reader.shared->unpaired_pauses && runs + 2 >= gcs)
        return NULL;
    return profile_warn(notes, "gc_time_incomplete",
                        "Not every GC pause of process %d could be timed, so their number and time "
                        "may be too low. The number of runs is exact.",
                        probe->plan->process->pid);
}

/* Adds the process to the trace. */
static struct error *finish(struct probe *probe)
{
    struct trace *trace = probe->argument;
    const struct attachment_status *status = attachment_status(probe->attachment);
    const struct readings *start = &status->attached, *end = &status->latest;
    read_usage(probe);
    struct trace_process process = {
        .span = {.pid = probe->plan->process->pid,
                 .started_at = start->wall_time,
                 .seconds = end->time - start->time,
                 .clients = known_clients(calls_of(probe)),
                 .usage = usage_of(probe),
                 .usage_detail = USAGE_OF_PROCESS},
        .vm_allocated = end->counters.allocated - start->counters.allocated,
        .major_gcs = end->counters.major_gcs - start->counters.major_gcs,
        .rss_before = start->rss_bytes,
        .rss_after = end->rss_bytes,
        .longest_pause_seconds = status->longest_pause};
    memcpy(process.ruby_version, probe->plan->ruby.version, sizeof(process.ruby_version));
    memcpy(process.command, status->command, sizeof(process.command));
    trace_read_totals(&calls_of(probe)->reader, &process.span.counts);

    struct gc_meter *gc = &process.span.counts.gc;
    uint64_t gcs = end->counters.gcs - start->counters.gcs, timed = gc->runs;
    gc->runs = MAX(gcs, timed);
    TRY(VEC_PUSH(&trace->processes, process));
    TRY(warn_about_gc(probe, timed, gcs, trace->notes));
    TRY(warn_about_objects(probe, &process, trace->notes));
    TRY(warn_about_calls(probe, trace->notes));
    if (status->ending != PROFILE_EXITED && status->ending != PROFILE_EXECED)
        return NULL;
    return profile_warn(
        trace->notes, "ended",
        "Process %d %s. Its resources, major GCs and the VM's count of objects were last read "
        "shortly before that; everything else is counted to the end.",
        process.span.pid, status->ending == PROFILE_EXITED ? "exited" : "called exec");
}

const struct probe_ops calls_probe = {
    .size = sizeof(struct calls),
    .needs = &objects_probe,
    .part = "calls",
    .adapt = adapt,
    .demand = calls_demand,
    .plan = calls_plan,
    .start = start,
    .resume = read_first_usage,
    .drain = drain,
    .tick = read_usage,
    .finish = finish,
};
