/* The requests probe: reads the records of requests and jobs as they end. */
#include "../calls/calls.h"
#include "memattach/os/tracee/seccomp.h"

#include <sys/resource.h>
#include <time.h>

static struct objects *objects_below(const struct probe *probe)
{
    return objects_of(probe->base->base);
}

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    calls_of(probe->base)->has_context = true;
    objects_below(probe)->records_some = true;
    demand->fixed = sizeof(struct requests_shared);
    return NULL;
}

/* A run's number is that of its record, and a thread's index that of its counts. */
static struct error *share_tables(const struct probe *probe)
{
    EACH_PROBE (other, probe->plan) {
        if (other->ops != &context_probe)
            continue;
        struct context_config *config = other->head;
        config->threads = probe->base->shared_address + offsetof(struct trace_shared, threads);
        config->taken = probe->shared_address + offsetof(struct requests_shared, taken);
        config->has_records = true;
        return NULL;
    }
    return error_new("the requests probe needs the context probe");
}

static struct error *complete(struct probe *probe, struct tracee *tracee)
{
    struct plan *plan = probe->plan;
    struct requests_config *config = probe->head;
    config->shared = probe->shared_address;
    TRY(share_tables(probe));
    /* A seccomp filter might kill the process for a system call that it never makes itself. */
    uint64_t answer = probe->state; /* stands for any address */
    config->may_read_clock =
        plan->ruby.layout.gc_reads_cpu_clock ||
        seccomp_allows_all_threads(tracee,
                                   SYSTEM_CALL(clock_gettime, CLOCK_THREAD_CPUTIME_ID, answer));
    config->may_read_usage =
        config->may_read_clock &&
        seccomp_allows_all_threads(tracee, SYSTEM_CALL(getrusage, RUSAGE_THREAD, answer));
    return NULL;
}

static struct error *start(struct probe *probe, const struct tracee *tracee)
{
    (void)tracee;
    const struct requests_config *config = probe->head;
    const struct budget *budget = &probe->plan->budget;
    struct trace_reader *reader = &calls_of(probe->base)->reader;
    reader->records = probe->shared;
    reader->usage_detail = config->may_read_usage ? USAGE_OF_THREAD : USAGE_CPU_TIME;
    trace_reader_open_records(reader, budget->share * budget->affordable_share);
    reader->tally = objects_below(probe)->tally;
    return NULL;
}

static struct error *drain(struct probe *probe, bool last, uint64_t *bytes)
{
    (void)bytes;
    return trace_read_requests(&calls_of(probe->base)->reader, probe->argument, last);
}

static struct error *warn(struct probe *probe)
{
    const struct trace_reader *reader = &calls_of(probe->base)->reader;
    struct profile *notes = ((struct trace *)probe->argument)->notes;
    uint64_t lost = reader->records->lost_requests;
    if (lost)
        TRY(profile_warn(notes, "lost_requests",
                         "%lu requests of process %d have no record, because too many were in "
                         "progress at once or memattach fell behind. They are in the totals.",
                         lost, reader->pid));
    if (trace_objects(&reader->shared->counts[TRACE_THREADS]))
        TRY(profile_warn(
            notes, "many_threads",
            "Process %d has had too many threads, so some requests may have no record.",
            reader->pid));
    return NULL;
}

const struct probe_ops requests_probe = {
    .size = sizeof(struct probe),
    .needs = &calls_probe,
    .part = "requests",
    .demand = demand,
    .complete = complete,
    .start = start,
    .drain = drain,
    .finish = warn,
};
