/* Finds the request or job that each thread and Fiber is serving. The rules at the top of sites.h
 * apply. */
#pragma once

#include "../objects/agent.h"
#include "memattach/protocol/context.h"

extern const struct context_config context_config;
extern struct context_state context_state;

/* threads.c */

/* The thread's index in `table`; CONTEXT_THREADS if that is full. */
uint32_t take_thread_index(uint64_t *table, uint64_t thread, uint32_t first);

INLINE uint32_t index_in(uint64_t *table)
{
    uint64_t thread = this_thread();
    uint32_t index = (uint32_t)(thread * HASH_FACTOR >> THREAD_HASH_SHIFT) % CONTEXT_THREADS;
    return UNLIKELY(table[index] != thread) ? take_thread_index(table, thread, index) : index;
}

/* Null if contexts are not followed, or not for this thread. */
INLINE struct thread_track *track_of(uint32_t index)
{
    return context_config.threads && index < CONTEXT_THREADS ? &context_state.threads[index] : NULL;
}

/* entries.c */

/* The frame of the call with which a run begins. */
struct entry {
    enum run_kind kind;
    uint64_t frame, arguments;
    uint64_t env_at;                            /* of a request, */
    struct text method, script_name, path_info; /* and what is in that Hash */
    struct text action;                         /* for RUN_ACTION */
};

#define KIND_BIT(kind) (1U << (kind))

/* Needs the GVL. Finds the outermost entry of these kinds among the frames that are new since the
 * last search. A task gives way to anything within it. */
bool find_entry(struct search_memo *memo, uint64_t context, unsigned kinds, struct entry *entry);
/* Writes at most REQUEST_LINE_BYTES, and returns how many. */
uint16_t write_request_line(const struct entry *entry, char *line);

/* runs.c */

/* These two make up the work of an allocation, with `in_hook` set. The first ends a run that has
 * returned, and tells which kinds of entry are worth a search. The second is true if it finds one.
 */
unsigned verify_run(struct thread_track *thread, uint64_t context);
bool search_run(struct thread_track *thread, struct lane *lane, struct ring_header *ring,
                unsigned kinds);
/* False if the ring is full. */
bool put_context(struct lane *lane, struct ring_header *ring, uint32_t id);

void find_run(struct thread_track *thread, uint64_t context);
/* The number plus 1 of the run that an execution context has of its own; 0 for none. */
uint32_t run_of(uint64_t context);
bool run_has_frame(const struct run *run, uint64_t context);
void end_run(struct thread_track *thread, uint32_t number);
/* The id of the run of a thread that calls malloc, or 0. It changes nothing. */
uint16_t run_for_block(uint64_t context);

INLINE void update_run(struct thread_track *thread, uint64_t context)
{
    if (UNLIKELY(thread->context != context || thread->changes_seen != context_state.run_changes))
        find_run(thread, context);
}

INLINE uint32_t id_of_run(const struct thread_track *thread)
{
    return thread->run && context_state.runs[thread->run - 1].is_defined ? thread->run : 0;
}

/* Keeps a signal handler's calls from the thread's state. */
INLINE void set_in_hook(struct thread_track *thread, bool in_hook)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->in_hook = in_hook;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* ../requests/records.c, only if `has_records`. */

void start_record(uint32_t index, uint32_t number, const struct entry *entry);
void end_record(uint32_t index, uint32_t number);
void note_lost_record(void);
void note_context_switch(uint32_t index, bool is_first);
