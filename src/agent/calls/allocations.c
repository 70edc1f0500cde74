/* Counts an object by its type, where the template cannot: for requests, with several Ractors, or
 * when the allocator's hook is shared with the objects probe. */
#include "../requests/agent.h"

INLINE void count_object(uint64_t object, struct lane *lane)
{
    if (!state.ring)
        return;
    uint32_t index = thread_index();
    add(index, &SHARED->counts[index].objects[WORD(object) & TYPE_MASK], 1);
    track_request(index, object, lane);
}

void count_exclusive_object(uint64_t object)
{
    count_object(object, MAIN_LANE);
    if (UNLIKELY(trace_config.records_objects))
        record_exclusive_allocation(object);
}

void count_parallel_object(uint64_t object, struct lane *lane)
{
    count_object(object, lane);
    if (UNLIKELY(trace_config.records_objects))
        record_parallel_allocation(object, lane);
}
