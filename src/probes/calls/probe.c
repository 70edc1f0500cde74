#include "../../session/own_memory.h"
#include "../../session/readings.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/os/proc/resources.h"
#include "memattach/os/proc/usage.h"
#include "memattach/probes/trace_reader.h"
#include "memattach/ruby/features.h"
#include "tracing.h"

#include <string.h>

/* Between looks for clients while no request ends. A process that has exited shows none. */
#define LOOK_SECONDS 0.05

struct tracing {
    struct trace_reader reader;
    struct proc_resources first_usage, usage;
    uint64_t first_rss_bytes;
    uint32_t hooked_groups; /* written by the main thread, and read by the drainer too */
    uint32_t loaded_clients;
    const struct ruby *ruby;
    struct ruby_features features;
    uint64_t library_bytes; /* of the process, when its mappings were last read */
    double looked_at;
};

static void note_hooked_groups(const struct attachment *attachment)
{
    uint32_t groups = 0;
    EACH_TRACER (tracer)
        for (const struct traced_function *each = tracer->functions; each->name; each++)
            groups |= (uint32_t)imports_has_caller(attachment->plan.imports, each->name)
                      << tracer->group;
    __atomic_store_n(&attachment->tracing->hooked_groups, groups, __ATOMIC_RELAXED);
}

static void note_file(void *context, const char *path)
{
    struct tracing *tracing = context;
    tracing->loaded_clients |= clients_in_file(path);
}

static bool note_libraries(struct tracing *tracing)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct error *error = maps_read(&maps, tracing->reader.pid);
    bool was_read = !error;
    error_destroy(error);
    VEC_EACH (mapping, &maps.list)
        if (mapping->executable)
            note_file(tracing, mapping->name);
    return was_read;
}

static struct clients known_clients(const struct tracing *tracing)
{
    return (struct clients){__atomic_load_n(&tracing->hooked_groups, __ATOMIC_RELAXED),
                            tracing->loaded_clients, !tracing->features.variable};
}

/* With the attachment's lock. */
static struct clients find_clients(void *context)
{
    struct tracing *tracing = context;
    uint64_t library_bytes = proc_library_bytes(tracing->reader.pid);
    if (library_bytes != tracing->library_bytes && note_libraries(tracing))
        tracing->library_bytes = library_bytes;
    ruby_visit_features(tracing->ruby, &tracing->features, note_file, tracing);
    tracing->looked_at = clock_now();
    return known_clients(tracing);
}

struct error *tracing_start(struct attachment *attachment)
{
    if (!attachment->settings.trace)
        return NULL;
    struct tracing *tracing = attachment->tracing = calloc(1, sizeof(*tracing));
    if (!tracing)
        return error_no_memory();
    const struct context_config *config = context_config_of(&attachment->plan);
    tracing->reader = (struct trace_reader){
        .shared = plan_after_ring(&attachment->plan),
        .records = (void *)((struct trace_shared *)plan_after_ring(&attachment->plan) + 1),
        .pid = attachment->process.pid,
        .find_clients = find_clients,
        .context = tracing,
        .usage_detail = config->may_read_usage ? USAGE_OF_THREAD : USAGE_CPU_TIME};
    tracing->ruby = &attachment->plan.ruby;
    tracing->features = ruby_find_features(&attachment->plan.vm);
    note_hooked_groups(attachment);
    trace_reader_start_clock(&tracing->reader);
    const struct budget *budget = &attachment->plan.budget;
    if (config->shared)
        trace_reader_open_records(&tracing->reader, budget->share * budget->affordable_share);
    /* A snapshot is not to ask us for sites: ours have no lines. */
    ((struct ring_header *)attachment->plan.injection.shared)->inquiry.version = 0;
    tally_name_contexts(attachment->tally, trace_name_endpoint, attachment->settings.trace);
    return NULL;
}

void tracing_read_usage(struct attachment *attachment)
{
    struct tracing *tracing = attachment->tracing;
    if (!tracing)
        return;
    note_hooked_groups(attachment);
    if (!proc_read_resources(attachment->process.pid, &tracing->usage))
        return;
    if (!tracing->first_rss_bytes) {
        tracing->first_usage = tracing->usage;
        tracing->first_rss_bytes = attachment->rss_bytes;
    }
}

struct error *tracing_drain(struct attachment *attachment, bool last)
{
    struct trace *trace = attachment->settings.trace;
    if (trace && (last || clock_now() - attachment->tracing->looked_at > LOOK_SECONDS))
        find_clients(attachment->tracing);
    return trace && trace->wants_requests
               ? trace_read_requests(&attachment->tracing->reader, trace, last)
               : NULL;
}

static struct thread_usage usage_of(const struct attachment *attachment)
{
    const struct proc_resources *start = &attachment->tracing->first_usage,
                                *end = &attachment->tracing->usage;
    double cpu_seconds = attachment->latest.cpu_seconds - attachment->attached.cpu_seconds;
    return (struct thread_usage){
        .cpu_nanoseconds = (uint64_t)(cpu_seconds * 1e9),
        .user_microseconds = end->user_microseconds - start->user_microseconds,
        .system_microseconds = end->system_microseconds - start->system_microseconds,
        .minor_faults = end->minor_faults - start->minor_faults,
        .major_faults = end->major_faults - start->major_faults,
        .blocks_in = (end->disk_read_bytes - start->disk_read_bytes) / DISK_BLOCK_BYTES,
        .blocks_out = (end->disk_written_bytes - start->disk_written_bytes) / DISK_BLOCK_BYTES};
}

static struct error *warn_about_objects(const struct attachment *attachment,
                                        const struct trace_process *process, struct profile *notes)
{
    const struct ruby_vm *vm = &attachment->plan.vm;
    const struct ruby_counters *counters = &attachment->latest.counters;
    uint64_t seen = trace_objects(&process->span.counts);
    if (!vm->at.counters[0])
        return profile_warn(notes, "unchecked",
                            "The VM's own counter was not found in process %d, so nothing confirms "
                            "that every object was seen.",
                            process->span.pid);
    if (process->vm_allocated <=
        seen + moves_in_counter(attachment) + ruby_counter_slack(vm, counters))
        return NULL;
    /* 2.7 keeps no total of its moves, and only requests have the hooks that would see them. */
    bool counts_moves =
        ruby_counts_moves(vm) && !vm->at.total_moved && !attachment->settings.trace->wants_requests;
    return profile_warn(notes, "incomplete",
                        "The VM of process %d counted %lu objects, and memattach saw %lu.%s",
                        process->span.pid, process->vm_allocated, seen,
                        counts_moves ? " This Ruby also counts those that compaction moves." : "");
}

static struct error *warn_about_calls(const struct attachment *attachment, struct profile *notes)
{
    struct import_facts facts = imports_facts(attachment->plan.imports);
    const struct trace_shared *shared = attachment->tracing->reader.shared;
    pid_t pid = attachment->process.pid;
    if (facts.late_libraries)
        TRY(profile_warn(
            notes, "late_libraries",
            "Process %d loaded %zu more libraries meanwhile. Their calls in the moment "
            "before each was hooked are not counted.",
            pid, facts.late_libraries));
    if (facts.missed_slots)
        TRY(profile_warn(
            notes, "missed_calls",
            "In process %d, %zu ways to a traced function could not be hooked, so some "
            "calls are not counted.",
            pid, facts.missed_slots));
    if (attachment->settings.trace->wants_requests &&
        attachment->tracing->reader.records->lost_requests)
        TRY(profile_warn(notes, "lost_requests",
                         "%lu requests of process %d have no record, because too many were under "
                         "way or unread. They are in the totals.",
                         attachment->tracing->reader.records->lost_requests, pid));
    if (attachment->settings.trace->wants_requests && trace_objects(&shared->counts[TRACE_THREADS]))
        TRY(profile_warn(
            notes, "many_threads",
            "Process %d has had too many threads, so some requests may have no record.", pid));
    return NULL;
}

/* `runs` are the GCs that started within a timed pause. One may be under way at either end. */
static struct error *warn_about_gc(const struct attachment *attachment, uint64_t runs, uint64_t gcs,
                                   struct profile *notes)
{
    if (!attachment->tracing->reader.shared->unpaired_pauses && runs + 2 >= gcs)
        return NULL;
    return profile_warn(notes, "gc_time_incomplete",
                        "Not every GC pause of process %d could be timed, so their number and time "
                        "may be too low. The number of runs is exact.",
                        attachment->process.pid);
}

struct error *tracing_conclude(struct attachment *attachment)
{
    struct trace *trace = attachment->settings.trace;
    const struct milestone *start = &attachment->attached, *end = &attachment->latest;
    if (!trace)
        return NULL;
    struct trace_process process = {
        .span = {.pid = attachment->process.pid,
                 .started_at = start->wall_time,
                 .seconds = end->time - start->time,
                 .clients = known_clients(attachment->tracing),
                 .usage = usage_of(attachment),
                 .usage_detail = USAGE_OF_PROCESS},
        .vm_allocated = end->counters.allocated - start->counters.allocated,
        .major_gcs = end->counters.major_gcs - start->counters.major_gcs,
        .rss_before = attachment->tracing->first_rss_bytes,
        .rss_after = attachment->rss_bytes,
        .longest_pause_seconds = attachment->longest_pause};
    memcpy(process.ruby_version, attachment->plan.ruby.version, sizeof(process.ruby_version));
    memcpy(process.command, attachment->command, sizeof(process.command));
    trace_read_totals(&attachment->tracing->reader, &process.span.counts);

    struct gc_meter *gc = &process.span.counts.gc;
    uint64_t gcs = end->counters.gcs - start->counters.gcs, timed = gc->runs;
    gc->runs = MAX(gcs, timed);
    TRY(VEC_PUSH(&trace->processes, process));
    TRY(warn_about_gc(attachment, timed, gcs, trace->notes));
    TRY(warn_about_objects(attachment, &process, trace->notes));
    TRY(warn_about_calls(attachment, trace->notes));
    TRY(own_memory_warn(attachment, trace->notes));
    if (attachment->ending != PROFILE_EXITED && attachment->ending != PROFILE_EXECED)
        return NULL;
    return profile_warn(trace->notes, "ended",
                        "Process %d %s. Its resources, major GCs and the VM's count of objects are "
                        "as of a moment before; all else is counted to the end.",
                        process.span.pid,
                        attachment->ending == PROFILE_EXITED ? "exited" : "called exec");
}
