/* The calls and requests parts of the agent: what the profiler and they agree on.
 *
 * Both count in place, in shared memory. They use the ring only for the objects of requests. */
#pragma once

#include "memattach/protocol/context.h"

#define TRACE_CONFIG_BYTES 1024

/* Offsets for assembly. They are checked against the structures below. */
#define AT_TRACE_SHARED 0
#define AT_TRACE_COOKIE 8
#define AT_TRACE_RETURN_ADDRESS 16
#define AT_TRACE_EPILOGUE 24
#define AT_TRACE_FRAME_BYTES 32
#define AT_TRACE_CALLOC_START 40
#define AT_TRACE_CALLOC_BYTES 48
#define AT_WRAPPER_COOKIE 24
#define AT_SHARED_THREADS 264
#define AT_METER_BYTES 24
#define COUNTS_BYTES 4128

#define TRACE_THREADS CONTEXT_THREADS
/* A larger size can only fail, and would make nonsense of the sum. */
#define LARGEST_SIZE_BITS 47

#ifndef __ASSEMBLER__

#define TRACER_LIMIT 112
#define METER_LIMIT 96
#define OBJECT_TYPES 32
#define TRACE_REQUESTS RING_RUNS

/* What a tracer does with a call. `first` and `second` are positions of its arguments. */
enum measure {
    /* These run on entry to the call, and add no frame. */
    MEASURE_CALLS,
    MEASURE_SIZE,           /* `first` bytes */
    MEASURE_PRODUCT,        /* `first` times `second` bytes */
    MEASURE_SENT_QUERY,     /* of the text `first`, and of the length `second` unless that is 0 */
    MEASURE_SENT_STATEMENT, /* of a prepared one: argument 0, with the name `first` unless 0 */
    MEASURE_PREPARATION,    /* of argument 0, with text and length as for a query */
    MEASURE_NAMED_PREPARATION, /* with the name `first` and the text `second` */
    MEASURE_ANSWER_USED,       /* the latest query is over */
    /* These wrap the call, and see it return. */
    MEASURE_TRANSFER, /* it returns a number of bytes, or -1 */
    MEASURE_WAIT,     /* it returns an int, which is -1 after a failure */
    MEASURE_QUERY,    /* like those above, but it returns when the query is over */
    MEASURE_STATEMENT,
    MEASURE_ANSWER,
    MEASURE_CACHE_COMMAND, /* it returns a memcached_return_t */
    MEASURE_CACHE_GET,     /* it returns a value, and stores that code through `first` */
};

#define FIRST_WRAPPED_MEASURE MEASURE_TRANSFER

/* The index of a query's meter is that of its tracer plus one of these. */
enum query_kind {
    QUERY_SELECT,
    QUERY_INSERT,
    QUERY_UPDATE,
    QUERY_DELETE,
    QUERY_WITH,
    QUERY_BEGIN,
    QUERY_COMMIT,
    QUERY_ROLLBACK,
    QUERY_PREPARED, /* before the attach, so that its text was never seen */
    QUERY_OTHER,
    QUERY_KINDS,
};

/* A cache command is counted in its tracer's meter, and returns in that plus one of these. */
enum cache_response {
    RESPONSE_SUCCESS,
    RESPONSE_NOT_FOUND,
    RESPONSE_NOT_STORED,
    RESPONSE_EXISTS,
    RESPONSE_BUFFERED,
    RESPONSE_OTHER,
    CACHE_RESPONSES,
};

struct tracer_config {
    uint8_t measure, meter, first, second;
    /* A library may do the work of one function by calling another, which has a lower rank. */
    uint8_t rank;
};

struct trace_config {
    uint64_t shared; /* the address of the `struct trace_shared` */
    uint64_t cookie;
    uint64_t return_address, epilogue, frame_bytes; /* of the call_frame in arch/stubs.h */
    uint64_t calloc_start, calloc_bytes; /* musl's calls malloc, which is no second allocation */
    uint64_t gc_flags;                   /* the address of the byte with during_gc */
    bool has_context;                    /* calls count for their request too */
    bool records_objects; /* the objects probe wants every allocation in the ring too */
    struct tracer_config tracers[TRACER_LIMIT];
};

/* All zero unless the requests probe is attached. */
struct requests_config {
    uint64_t shared;                     /* the address of the `struct requests_shared` */
    bool may_read_clock, may_read_usage; /* with system calls, for each request */
};

struct trace_entries {
    struct objects_template count_allocation, request_allocation;
    uint32_t parallel_allocation;
    uint32_t look_at_gc; /* it keeps every register but the flags */
    /* Targets for stubs_write_numbered_entry(), with a tracer's number. The last two are the `body`
     * and `returned` of a call_frame. */
    uint32_t note_call, wrap_call, call_returned;
    /* In place of note_call, for MEASURE_CALLS and for MEASURE_SIZE of the first argument, where
     * there are no requests. Their `extra` is the offset of the first thread's meter. */
    uint32_t note_free, note_malloc;
};

struct trace_head {
    union {
        struct trace_config config;
        uint8_t config_space[TRACE_CONFIG_BYTES];
    };
    struct trace_entries entries;
};

/* The locals of the borrowed frame. */
struct wrapper_frame {
    uint64_t stack_arguments[3];
    uint64_t cookie;
    uint64_t tracer; /* TRACER_LIMIT if the return is of no interest */
    uint64_t started;
    uint64_t result_at;
};

/* Times are in ticks of the CPU's time stamp counter. */
struct meter {
    uint64_t calls, returns, failures, bytes, ticks;
};

struct gc_meter {
    uint64_t runs, pauses, ticks;
    uint64_t longest; /* a maximum; every other member is a sum */
};

struct trace_counts {
    uint64_t objects[OBJECT_TYPES];
    struct gc_meter gc;
    struct meter meters[METER_LIMIT];
};

struct thread_usage {
    uint64_t cpu_nanoseconds, user_microseconds, system_microseconds;
    uint64_t minor_faults, major_faults, blocks_in, blocks_out;
    uint64_t voluntary_switches, involuntary_switches;
};

/* That of a request or job, by the number of its run. Once that has ended, the reader zeroes and
 * frees it. */
struct request_record {
    _Alignas(64) uint64_t started;
    uint64_t ended;
    uint32_t thread;
    uint8_t began_unseen; /* the request may have started before the attach */
    uint8_t has_usage;
    uint16_t line_length;
    char line[REQUEST_LINE_BYTES]; /* the method, a space and the path; empty for a job */
    struct thread_usage usage;
    struct trace_counts counts;
};

struct trace_shared {
    uint64_t objects[OBJECT_TYPES]; /* first, for the template; the rest are the threads' */
    uint64_t unpaired_pauses;       /* GC pauses whose end was not seen */
    /* Each thread counts for itself, with no atomic instruction. Threads that find the table full
     * share the last entry. */
    uint64_t threads[TRACE_THREADS]; /* thread pointers; 0 where unused */
    _Alignas(64) struct trace_counts counts[TRACE_THREADS + 1];
};

struct requests_shared {
    uint64_t lost_requests; /* requests for which no record was free */
    /* One bit a record. */
    _Alignas(64) uint64_t taken[TRACE_REQUESTS / 64];
    uint64_t ended[TRACE_REQUESTS / 64];
    struct request_record requests[TRACE_REQUESTS];
};

/* The agent's private memory. */

#define OPEN_CALLS 32
#define KNOWN_STATEMENTS 8192
#define SEARCHED_SITES 4096

/* A query or cache command that has not finished. */
struct open_call {
    uint64_t context, subject, started;
    uint8_t meter, rank; /* a rank of 0 means that there is none */
};

/* Since a thread's last allocation outside a request, which counts as the next one's start. */
struct thread_prelude {
    uint64_t outside_at;
    uint32_t allocations_since_call;
    bool has_early_calls;
    bool is_first; /* the allocation is the first that was seen of the thread */
    struct meter early_calls[METER_LIMIT];
};

struct trace_state {
    uint64_t pause_started, pause_ended, pause_ticks;
    uint64_t pause_allocations; /* of the thread that began it, by then */
    uint32_t pause_thread, pause_gc_count;
    uint64_t statements[KNOWN_STATEMENTS]; /* a hash, with a query_kind in its low bits */
    struct open_call open_calls[TRACE_THREADS][OPEN_CALLS];
};

struct requests_state {
    uint32_t searched_sites[SEARCHED_SITES]; /* fingerprints of those where no run began */
    struct thread_usage usage_before[TRACE_REQUESTS];
    struct thread_prelude threads[TRACE_THREADS];
};

_Static_assert(sizeof(struct trace_config) <= TRACE_CONFIG_BYTES, "config");
CHECK_OFFSET(AT_TRACE_SHARED, struct trace_config, shared);
CHECK_OFFSET(AT_TRACE_COOKIE, struct trace_config, cookie);
CHECK_OFFSET(AT_TRACE_RETURN_ADDRESS, struct trace_config, return_address);
CHECK_OFFSET(AT_TRACE_EPILOGUE, struct trace_config, epilogue);
CHECK_OFFSET(AT_TRACE_FRAME_BYTES, struct trace_config, frame_bytes);
CHECK_OFFSET(AT_TRACE_CALLOC_START, struct trace_config, calloc_start);
CHECK_OFFSET(AT_TRACE_CALLOC_BYTES, struct trace_config, calloc_bytes);
_Static_assert(sizeof(struct trace_counts) == COUNTS_BYTES, "counts");
CHECK_OFFSET(AT_SHARED_THREADS, struct trace_shared, threads);
CHECK_OFFSET(AT_METER_BYTES, struct meter, bytes);
CHECK_OFFSET(AT_WRAPPER_COOKIE, struct wrapper_frame, cookie);

#endif
