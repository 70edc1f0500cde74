#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/port/intrinsics.h"
#include "memattach/probes/trace_reader.h"

#include <string.h>

#define CLOCK_TRIES 5
#define NANOSECONDS_LIMIT 1e18

/* Reads both clocks several times, and keeps the try that was least interrupted. */
static void read_clocks(uint64_t *tick, double *time)
{
    uint64_t closest = UINT64_MAX;
    for (int i = 0; i < CLOCK_TRIES; i++) {
        uint64_t before = ticks_now();
        double now = clock_now();
        uint64_t gap = ticks_now() - before;
        if (gap <= closest) {
            closest = gap;
            *tick = before + gap / 2;
            *time = now;
        }
    }
}

void trace_reader_start_clock(struct trace_reader *reader)
{
    read_clocks(&reader->first_tick, &reader->first_time);
    reader->first_wall_time = clock_wall() - (clock_now() - reader->first_time);
}

struct scale {
    uint64_t now;
    double seconds_per_tick;
};

static struct scale scale_now(const struct trace_reader *reader)
{
    uint64_t tick = 0;
    double time = 0;
    read_clocks(&tick, &time);
    return (struct scale){tick, (time - reader->first_time) /
                                    (double)MAX(tick - reader->first_tick, UINT64_C(1))};
}

static void convert(uint64_t *ticks, struct scale scale)
{
    *ticks = (uint64_t)MIN((double)*ticks * scale.seconds_per_tick * 1e9, NANOSECONDS_LIMIT);
}

static void convert_times(struct trace_counts *counts, struct scale scale)
{
    convert(&counts->gc.ticks, scale);
    convert(&counts->gc.longest, scale);
    for (size_t i = 0; i < METER_LIMIT; i++)
        convert(&counts->meters[i].ticks, scale);
}

static struct error *pass_on(const struct trace_reader *reader, struct trace *trace,
                             const struct request_record *record, bool has_ended,
                             struct clients clients, struct run_facts run)
{
    struct scale scale = scale_now(reader);
    uint64_t started = MIN(MAX(record->started, reader->first_tick), scale.now);
    uint64_t ended = has_ended ? MIN(MAX(record->ended, started), scale.now) : scale.now;
    struct trace_request request = {
        .span = {.pid = reader->pid,
                 .started_at = reader->first_wall_time +
                               (double)(started - reader->first_tick) * scale.seconds_per_tick,
                 .seconds = (double)(ended - started) * scale.seconds_per_tick,
                 .counts = record->counts,
                 .clients = clients,
                 .usage = record->usage,
                 .usage_detail =
                     has_ended && record->has_usage ? reader->usage_detail : USAGE_UNKNOWN},
        .line_length = MIN(record->line_length, sizeof(request.line)),
        .name = run.name,
        .is_job = run.is_job || !record->line_length,
        .allocated_bytes = run.allocated_bytes,
        .peak_bytes = run.peak_bytes,
        .thread = record->thread,
        .partial = record->began_unseen || !has_ended};
    memcpy(request.line, record->line, request.line_length);
    convert_times(&request.span.counts, scale);
    return trace_add_request(trace, &request);
}

static struct error *read_record(const struct trace_reader *reader, struct trace *trace,
                                 size_t number, bool has_ended, struct clients clients)
{
    struct requests_shared *shared = reader->records;
    struct request_record record = shared->requests[number];
    struct run_facts run =
        reader->tally ? tally_take_run(reader->tally, (uint32_t)number + 1) : (struct run_facts){0};
    memset(&shared->requests[number], 0, sizeof(record));
    __atomic_fetch_and(&shared->taken[number / 64], ~(UINT64_C(1) << number % 64),
                       __ATOMIC_RELEASE);
    return record.started ? pass_on(reader, trace, &record, has_ended, clients, run) : NULL;
}

void trace_reader_open_records(struct trace_reader *reader, double share)
{
    const size_t words = COUNT_OF(reader->records->taken);
    reader->record_words = MAX((size_t)((double)words * share), 1);
    for (size_t word = reader->record_words; word < words; word++)
        reader->records->taken[word] = UINT64_MAX;
}

struct error *trace_read_requests(struct trace_reader *reader, struct trace *trace, bool last)
{
    struct requests_shared *shared = reader->records;
    uint64_t ended[COUNT_OF(shared->ended)] = {0};
    bool any = last;
    for (size_t word = 0; word < reader->record_words; word++) {
        ended[word] = reader->ended[word];
        reader->ended[word] = __atomic_load_n(&shared->ended[word], __ATOMIC_RELAXED)
                                  ? __atomic_exchange_n(&shared->ended[word], 0, __ATOMIC_ACQUIRE)
                                  : 0;
        ended[word] |= last ? reader->ended[word] : 0;
        any = any || ended[word];
    }
    struct clients clients =
        any && reader->find_clients ? reader->find_clients(reader->context) : (struct clients){0};
    for (size_t word = 0; word < reader->record_words; word++)
        for (uint64_t rest = ended[word] | (last ? shared->taken[word] : 0); rest; rest &= rest - 1)
            TRY(read_record(reader, trace, word * 64 + (size_t)__builtin_ctzl(rest),
                            ended[word] & rest & -rest, clients));
    return NULL;
}

void trace_read_totals(const struct trace_reader *reader, struct trace_counts *counts)
{
    const struct trace_shared *shared = reader->shared;
    *counts = shared->counts[TRACE_THREADS];
    for (size_t type = 0; type < OBJECT_TYPES; type++)
        counts->objects[type] += shared->objects[type];
    for (size_t place = 0; place < TRACE_THREADS; place++)
        if (shared->threads[place])
            trace_counts_add(counts, &shared->counts[place]);
    convert_times(counts, scale_now(reader));
}
