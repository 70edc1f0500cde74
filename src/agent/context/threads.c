/* Gives each thread an index into the tables of threads. */
#include "agent.h"

#define SLOTS_TRIED 64

/* A new thread that reuses a dead one's memory continues its counts. */
uint32_t take_thread_index(uint64_t *table, uint64_t thread, uint32_t first)
{
    for (uint32_t tried = 0; tried < SLOTS_TRIED; tried++) {
        uint32_t index = (first + tried) % CONTEXT_THREADS;
        uint64_t *owner = &table[index];
        if (!*owner)
            (void)__sync_bool_compare_and_swap(owner, 0, thread);
        if (*owner == thread)
            return index;
    }
    return CONTEXT_THREADS;
}
