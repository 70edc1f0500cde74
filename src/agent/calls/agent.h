/* Shared by the files of this agent. Hooks on calls run on any thread, with or without the GVL, and
 * in signal handlers too, so they wait for nothing and leave Ruby's objects alone. */
#pragma once

#include "../context/agent.h"

#include "memattach/protocol/trace.h"

extern const struct trace_config trace_config;
extern struct trace_state trace_state;

#define SHARED ((struct trace_shared *)(uintptr_t)trace_config.shared)

/* The counters of two CPUs can differ a little. */
INLINE uint64_t ticks_between(uint64_t start, uint64_t end)
{
    return end > start ? end - start : 0;
}

/* The thread's index in `counts`; TRACE_THREADS for the shared one, if the table is full. */
INLINE uint32_t thread_index(void)
{
    return index_in(SHARED->threads);
}

INLINE void add(uint32_t index, uint64_t *count, uint64_t amount)
{
    if (UNLIKELY(index == TRACE_THREADS))
        __atomic_fetch_add(count, amount, __ATOMIC_RELAXED);
    else
        add_unsplit(count, amount);
}

/* Where one event is counted: for its thread, and perhaps for a request. */
struct meters {
    uint32_t index;
    struct meter *thread, *request;
};

#define COUNT(meters, meter, member, amount)                                                       \
    do {                                                                                           \
        add((meters)->index, &(meters)->thread[meter].member, amount);                             \
        if ((meters)->request)                                                                     \
            add((meters)->index, &(meters)->request[meter].member, amount);                        \
    } while (0)

/* calls.c */

void on_call(uint32_t number, const uint64_t *arguments);
void on_wrapped_call(uint32_t number, const uint64_t *arguments, struct wrapper_frame *frame);
void on_return(const struct wrapper_frame *frame, uint64_t result);

/* queries.c */

enum query_kind query_kind(uint64_t text, uint64_t length);
/* A statement is a handle and, unless it is 0, the address of a name. */
void remember_statement(uint64_t handle, uint64_t name, enum query_kind kind);
enum query_kind statement_kind(uint64_t handle, uint64_t name);

/* allocations.c */

void count_exclusive_object(uint64_t object);
void count_parallel_object(uint64_t object, struct lane *lane);
