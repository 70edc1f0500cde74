/* Copies the Ruby frames of a call that memattach waits for. It asks Ruby for nothing, so it may
 * run on any thread; memattach reads the names from outside. */
#include "../malloc/thread_state.h"
#include "memattach/protocol/appends.h"

extern const struct appends_config appends_config;
extern uint64_t appends_state; /* unused: all of it is shared */

AGENT_PART("appends", appends_config, appends_state);

void appends_note_object(uint64_t object, uint64_t unused, uint64_t stack_pointer);
void appends_note_mapping(uint64_t caller, uint64_t bytes, uint64_t stack_pointer);

static void note(uint32_t slot, uint64_t object, uint64_t bytes, uint64_t stack_pointer)
{
    struct appends_shared *shared = (struct appends_shared *)(uintptr_t)appends_config.shared;
    struct append_record *record = &shared->records[slot];
    uint64_t frame, end, count = 0;
    if (__atomic_load_n(&shared->armed[slot], __ATOMIC_ACQUIRE) != object ||
        !find_frames(own_context(stack_pointer), &frame, &end))
        return;
    if (record->calls_to_skip) {
        record->calls_to_skip--;
        return;
    }
    if (__atomic_exchange_n(&shared->armed[slot], 0, __ATOMIC_ACQUIRE) != object)
        return;
    for (; frame < end && count < APPEND_FRAMES; frame += config.at.frame_size)
        if (runs_ruby_code(frame))
            record->frames[count++] =
                (struct queue_frame){WORD(frame + FRAME_PC), WORD(frame + FRAME_ISEQ)};
    record->count = count;
    record->bytes = bytes;
    __atomic_store_n(&record->object, object, __ATOMIC_RELEASE);
}

void appends_note_object(uint64_t object, uint64_t unused, uint64_t stack_pointer)
{
    (void)unused;
    if (object)
        note(append_slot_of(object), object, 0, stack_pointer);
}

void appends_note_mapping(uint64_t caller, uint64_t bytes, uint64_t stack_pointer)
{
    for (size_t i = 0; i < 2; i++)
        if (caller >= appends_config.libraries[i].start && caller < appends_config.libraries[i].end)
            return;
    note(APPEND_MAPPING_SLOT, APPEND_ANY_MAPPING, bytes, stack_pointer);
}
