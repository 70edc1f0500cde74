/* The places of threads. */
#include "agent.h"

#define PLACES_TRIED 64

/* A new thread that gets the memory of a dead one goes on with its counts. */
uint32_t take_thread_place(uint64_t thread, uint32_t first)
{
    for (uint32_t tried = 0; tried < PLACES_TRIED; tried++) {
        uint32_t place = (first + tried) % TRACE_THREADS;
        uint64_t *owner = &SHARED->threads[place];
        if (!*owner)
            (void)__sync_bool_compare_and_swap(owner, 0, thread);
        if (*owner == thread)
            return place;
    }
    return TRACE_THREADS;
}
