/* Follows references from the roots with the GC's own mark functions. It never sweeps, so no free
 * function or finalizer runs, and garbage is never seen. */
#include "agent.h"

static void set_word(uint64_t address, uint64_t value)
{
    *(volatile uint64_t *)pointer_to(address) = value;
}

/* Makes the VM believe that this thread, the copy's only one, is the main one and has every lock.
 */
static void become_main_thread(void)
{
    *(uint8_t *)pointer_to(config.gc_flags) |= GC_FLAG_DISABLED;
    state.main_thread = VM(rb_thread_main, 0);
    if (config.current_context)
        set_word(config.current_context, context_of(state.main_thread));
    if (config.single_ractor)
        set_word(config.single_ractor,
                 word_at(word_at(state.main_thread + DATA_POINTER) + THREAD_RACTOR));
}

void follow_root(const char *category, uint64_t object, const char **last)
{
    if (!visit(object))
        return;
    if (category != *last)
        put_record(RECORD_ROOT, 0, NULL, text_from(category));
    *last = category;
    put_reference(object);
}

static void mark_stacks(void *data)
{
    (void)data;
    for (uint32_t i = 0; i < config.stack_count; i++)
        VM(rb_gc_mark_locations, config.stacks[i].start, config.stacks[i].end);
}

static void follow_if_new(uint64_t object, const char **last)
{
    if (!is_visited(object))
        follow_root("machine_context", object, last);
}

/* Only a mark function can have the GC scan a stack for objects, so the main Thread gets ours for a
 * moment. This comes late, so that these roots get only what nothing else holds. */
static void follow_running_stacks(void)
{
    uint64_t field = state.main_thread + config.layout.data_type, own_type = word_at(field);
    const char *last = NULL;
    state.borrowed_type[0] = word_at(own_type);
    state.borrowed_type[1] = (uintptr_t)mark_stacks;
    set_word(field, (uintptr_t)state.borrowed_type);
    VM(rb_objspace_reachable_objects_from, state.main_thread, (uintptr_t)follow_if_new,
       (uintptr_t)&last);
    set_word(field, own_type);
}

static void describe_pending(void)
{
    while (state.pending_count)
        describe(state.pending[--state.pending_count]);
}

static uint64_t walk(uint64_t unused)
{
    const char *last = NULL;
    prepare_labels();
    VM(rb_objspace_reachable_objects_from_root, (uintptr_t)follow_root, (uintptr_t)&last);
    follow_finalizers();
    describe_pending();
    if (config.stack_count)
        follow_running_stacks();
    describe_pending();
    batch.unlabelled += !attempt(put_globals, unused);
    finish(HEAP_FINISHED);
}

void walk_heap(void)
{
    /* An exception must not reach the program's own frames. */
    int raised = 0;
    become_main_thread();
    VM(rb_protect, (uintptr_t)walk, 0, (uintptr_t)&raised);
    finish(HEAP_FAILED);
}
