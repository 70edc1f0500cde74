/* Who has called an allocating function, and on which of Ruby's threads. */
#pragma once

#include "native.h"

#define HELPER_DEPTH_LIMIT 8
#define SHALLOW_STACK 0x10000
#define CONTEXT_TAG 24

/* The words up to the helper's own return address; 0 if this one leads into no helper. */
INLINE uint64_t rule_for(const struct queue *queue, uint64_t return_address)
{
    uint64_t place = queue_rule_place(return_address), rule;
    while ((rule = queue->rules[place]) && UNLIKELY((rule & RING_ADDRESS_MASK) != return_address))
        if (++place == QUEUE_RULES)
            return 0;
    return rule >> RING_ADDRESS_BITS;
}

INLINE uint64_t find_caller(const struct queue *queue, const uint64_t *return_slot)
{
    uint64_t words;
    for (int left = HELPER_DEPTH_LIMIT; left && (words = rule_for(queue, *return_slot)); left--)
        return_slot += words;
    return *return_slot;
}

/* A thread that has ended keeps a pointer to a context that the GC may free, as does the scheduler
 * of M:N threads. Both are near the top of their stacks, where Ruby code would have its tag. */
INLINE uint64_t context_unless_stale(uint64_t stack_pointer)
{
    uint64_t top = this_thread(), context = current_context(true), depth = top - stack_pointer;
    if (LIKELY(depth >= SHALLOW_STACK) || !context)
        return context;
    return top - WORD(context + CONTEXT_TAG) > depth ? 0 : context;
}

/* Before 3.0 the VM's context is that of whoever had the GVL last. */
INLINE uint64_t own_context(uint64_t stack_pointer)
{
    const struct ruby_threads *threads = &native_config.threads;
    uint64_t thread;
    if (UNLIKELY(!threads->thread_in_context))
        return 0;
    if (LIKELY(config.layout.series >= 30))
        return context_unless_stale(stack_pointer);
    __asm__ volatile("mov %%fs:(%1), %0" : "=r"(thread) : "r"(threads->own_thread));
    uint64_t running = current_context(false);
    if (!thread || !running)
        return 0;
    /* 2.5 leaves a thread that has ended with a pointer to what the GC may free. */
    if (config.layout.series == 25 && WORD(running + threads->thread_in_context) != thread)
        return 0;
    return WORD(thread + threads->context_in_thread);
}

/* Those of the calling thread. The oldest is a dummy that outlives the heap, and is left out. */
INLINE bool find_frames(uint64_t context, uint64_t *innermost, uint64_t *end)
{
    uint64_t frame = LIKELY(context) ? WORD(context + CONTEXT_FRAME) : 0;
    if (UNLIKELY(!frame || frame < WORD(context + CONTEXT_STACK)))
        return false;
    *innermost = frame;
    *end = frames_end(context) - config.at.frame_size;
    return LIKELY(frame < *end);
}
