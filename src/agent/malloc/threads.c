/* Keeps the table of live threads. A thread changes only its own entry. */
#include "thread_state.h"

uint64_t *find_thread_entry(uint64_t thread)
{
    for (uint64_t i = 0, home = malloc_thread_home(thread); i < MALLOC_THREAD_BUCKET; i++)
        if ((malloc_state.threads[home ^ i] & ~THREAD_ONLY_IN_COROUTINE) == thread)
            return &malloc_state.threads[home ^ i];
    return NULL;
}

void note_thread_start(uint64_t stack_address)
{
    if (!state.ring || !malloc_config.sees_threads_end)
        return;
    uint64_t thread = this_thread(), *entry = find_thread_entry(thread);
    uint64_t value = malloc_thread_entry(thread, stack_address, config.layout.has_mn_threads);
    if (entry && *entry != thread)
        *entry = value;
    uint64_t home = malloc_thread_home(thread);
    for (uint64_t i = 0; !entry && i < MALLOC_THREAD_BUCKET; i++)
        if (__sync_bool_compare_and_swap(&malloc_state.threads[home ^ i], 0, value))
            return;
}

/* This finds the threads that were starting at the attach, and M:N threads that have moved. A
 * thread drops its last tag before it gets to the hook at its end. */
void note_allocating_thread(uint64_t context)
{
    if (malloc_config.enabled && context && WORD(context + CONTEXT_TAG))
        note_thread_start(WORD(context + CONTEXT_TAG));
}

void forget_thread(void)
{
    uint64_t *entry = state.ring && malloc_config.enabled ? find_thread_entry(this_thread()) : NULL;
    if (entry)
        __atomic_store_n(entry, 0, __ATOMIC_RELAXED);
}
