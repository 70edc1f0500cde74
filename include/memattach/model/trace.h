/* The results of `memattach trace`. Here every `ticks` of a meter is in nanoseconds. */
#pragma once

#include "memattach/model/clients.h"
#include "memattach/model/endpoints.h"
#include "memattach/model/profile.h"
#include "memattach/model/tracers.h"

#include <pthread.h>

#define DISK_BLOCK_BYTES 512 /* the unit of a thread_usage's blocks */

enum usage_detail {
    USAGE_UNKNOWN,
    USAGE_CPU_TIME,
    USAGE_OF_PROCESS, /* all but the switches */
    USAGE_OF_THREAD,
};

/* What is known of a process and of a request alike. */
struct trace_span {
    int pid;
    double started_at, seconds; /* the first is since 1970 */
    struct trace_counts counts;
    struct thread_usage usage;
    enum usage_detail usage_detail;
    struct clients clients; /* as of its end */
};

struct trace_request {
    struct trace_span span;
    char line[REQUEST_LINE_BYTES]; /* the method, a space and the path, in any encoding */
    size_t line_length;
    const char *name; /* of its context, or null; trace_add_request() makes it its endpoint's */
    bool is_job;
    uint64_t allocated_bytes, peak_bytes;
    uint32_t thread;
    bool partial; /* it was under way at the attach or the detach */
};

struct trace_process {
    struct trace_span span;
    char ruby_version[16], command[256];
    uint64_t vm_allocated, major_gcs, rss_before, rss_after;
    double longest_pause_seconds;
};

struct trace_requests VEC(struct trace_request);

struct trace {
    bool wants_requests;
    bool shows_secrets;                         /* paths are not masked */
    struct VEC(struct trace_process) processes; /* those that memattach has detached from */
    struct profile *notes;                      /* only for its warnings */

    /* Requests come from the thread that reads the rings, and the lock covers the rest. */
    pthread_mutex_t lock;
    struct trace_requests unwritten;
    struct endpoints endpoints;
    uint64_t requests, unlisted_requests;
};

MUST_CHECK struct error *trace_create(struct trace **trace, bool wants_requests);
/* For AUTO(). */
void trace_release(struct trace **trace);

MUST_CHECK struct error *trace_add_request(struct trace *trace,
                                           const struct trace_request *request);
/* Exchanges the requests that have ended, in the order of their ends, for an empty list. */
void trace_take_requests(struct trace *trace, struct trace_requests *requests);

/* Call it after the last detach. The contexts of `profile` say what each endpoint retains. */
MUST_CHECK struct error *trace_conclude(struct trace *trace, const struct profile *profile);
/* The sum of all processes, with the first one's PID and names. */
void trace_sum(const struct trace *trace, struct trace_process *sum);

void trace_counts_add(struct trace_counts *sum, const struct trace_counts *counts);
uint64_t trace_objects(const struct trace_counts *counts);
/* The sum for MySQL and PostgreSQL. */
struct meter trace_queries(const struct trace_counts *counts);

struct endpoint_list VEC(struct endpoint);

/* The totals of a concluded trace, and copies of the endpoints that had requests, largest first. */
struct trace_summary {
    const struct trace *trace;
    struct trace_process sum;
    struct endpoint_list by_objects, by_bytes,
        by_retained; /* the last without those that retain nothing */
};

/* `summary` starts zeroed, and needs trace_summary_deinit() also after an error. */
MUST_CHECK struct error *trace_summary_init(struct trace_summary *summary,
                                            const struct trace *trace);
void trace_summary_deinit(struct trace_summary *summary);

/* Calls that had not returned at the end, or never did. */
static inline uint64_t meter_unfinished(const struct meter *meter)
{
    return meter->calls > meter->returns ? meter->calls - meter->returns : 0;
}

static inline double trace_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}
