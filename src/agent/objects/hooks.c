/* The functions that stubs call. Each handles its common case in a few registers, which the
 * compiler saves, and leaves the rest to a slow path. */
#include "agent.h"

HOOK void parallel_free(uint64_t object);
HOOK void undone_move(uint64_t object);
HOOK void thread_start(uint64_t stack_address);
HOOK void thread_end(void);

INLINE bool is_moved(uint64_t object)
{
    return (AT(uint8_t, object) & TYPE_MASK) == TYPE_MOVED;
}

void parallel_free(uint64_t object)
{
    struct lane *lane = FREE_LANE;
    uint64_t *word = lane->cursor;
    if (UNLIKELY(word >= lane->limit || is_moved(object) || gc_count() != lane->gc_count)) {
        call_from_hook(record_free, object);
        return;
    }
    *word = object | RING_FREED;
    publish(lane, word + 1);
    *last_free_near(object) = position_of(lane);
}

void undone_move(uint64_t object)
{
    call_from_hook(is_moved(object) ? record_undone_move : record_free, object);
}

void thread_start(uint64_t stack_address)
{
    call_from_hook(note_thread_start, stack_address);
}

void thread_end(void)
{
    call_from_hook((void (*)(uint64_t))forget_thread, 0);
    call_from_hook((void (*)(uint64_t))end_thread_runs, 0);
}
