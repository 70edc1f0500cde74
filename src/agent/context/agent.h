/* Finds the request that each thread works for. The calls part asks it, to count for that too. */
#pragma once

#include "../calls/agent.h"

extern const struct context_config context_config;
extern struct context_state context_state;

#define RECORDS ((struct context_shared *)(uintptr_t)context_config.shared)

/* requests.c */

/* For each new object: finds where requests start and end, and counts the object in its own. */
void track_request(uint32_t index, uint64_t object, struct lane *lane);
/* The request that this thread works for, or null. */
struct request_record *current_request(uint32_t index);
/* The request's meters for a call that may block. This also notices if the request has ended. */
struct meter *request_meters(uint32_t index);

/* rack.c */

struct rack_call {
    uint64_t frame, env_at;
    struct text method, script_name, path_info;
};

/* Needs the GVL. Finds the outermost call of a Rack application, if it is new since the last
 * search.
 */
bool find_rack_call(struct thread_track *thread, uint64_t context, struct rack_call *call);

/* retention.c */

void record_context(struct lane *lane, uint32_t request, uint64_t object);

/* `request` is its number plus 1, or 0 for none. With the objects probe attached, this only sets
 * the context for that probe's record, which has the line. Otherwise it records a request's object.
 */
INLINE void follow_object(struct lane *lane, uint32_t request, uint64_t object)
{
    if (request || UNLIKELY(trace_config.records_objects))
        record_context(lane, request, object);
}

/* usage.c */

/* Reads the thread's CPU time and resource usage. False if a seccomp filter forbids that. */
bool read_usage(struct thread_usage *usage);
