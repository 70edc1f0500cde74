/* A record's counts must be exact, so a run is checked at each allocation, and at each call that
 * may block. */
#include "agent.h"

/* A thread that allocates this much with no I/O is not about to start a request. */
#define ALLOCATIONS_WORTH_TIMING 4096

static struct thread_track *recorded_thread(uint32_t index)
{
    return context_config.has_records ? track_of(index) : NULL;
}

/* Without thread-local contexts, the VM has only that of the GVL's holder, which may be another
 * thread. */
static uint64_t context_for_call(const struct thread_track *thread)
{
    uint64_t context = current_context(config.layout.context_is_thread_local);
    if (config.layout.context_is_thread_local || context == thread->allocation_context)
        return context;
    uint32_t run = run_of(context);
    bool is_ours = run && track_of(RECORDS->requests[run - 1].thread) == thread;
    return is_ours ? context : thread->allocation_context;
}

struct request_record *current_request(uint32_t index)
{
    struct thread_track *thread = recorded_thread(index);
    if (!thread || thread->in_hook)
        return NULL;
    update_run(thread, context_for_call(thread));
    return thread->run ? &RECORDS->requests[thread->run - 1] : NULL;
}

static void clear_early_calls(struct thread_prelude *prelude)
{
    if (prelude->has_early_calls)
        __builtin_memset(prelude->early_calls, 0, sizeof(prelude->early_calls));
    prelude->has_early_calls = false;
}

void start_record(uint32_t index, uint32_t number, const struct entry *entry)
{
    struct thread_prelude *prelude = &requests_state.threads[index];
    struct request_record *record = &RECORDS->requests[number];
    record->thread = index;
    record->began_unseen = prelude->is_first;
    record->has_usage = read_usage(&requests_state.usage_before[number]);
    if (entry->kind == RUN_REQUEST)
        record->line_length = write_request_line(entry, record->line);
    if (prelude->has_early_calls)
        copy_bytes((char *)record->counts.meters, (const char *)prelude->early_calls,
                   sizeof(prelude->early_calls));
    clear_early_calls(prelude);
    __atomic_store_n(&record->started, prelude->outside_at ? prelude->outside_at : ticks_now(),
                     __ATOMIC_RELEASE);
}

void end_record(uint32_t index, uint32_t number)
{
    struct request_record *record = &RECORDS->requests[number];
    struct thread_prelude *prelude = &requests_state.threads[index];
    record->ended = prelude->outside_at = ticks_now();
    prelude->allocations_since_call = 0;
    /* A thread's usage says nothing about one of several requests that it interleaves. */
    record->has_usage = record->has_usage && !context_state.threads[index].interleaves &&
                        record->thread == index && read_usage(&record->usage);
    uint64_t *used = (uint64_t *)&record->usage;
    const uint64_t *before = (const uint64_t *)&requests_state.usage_before[number];
    for (size_t i = 0; i < sizeof(record->usage) / sizeof(*used); i++)
        used[i] -= before[i];
    __atomic_fetch_or(&RECORDS->ended[number / 64], UINT64_C(1) << number % 64, __ATOMIC_RELEASE);
}

void note_lost_record(void)
{
    __atomic_fetch_add(&RECORDS->lost_requests, 1, __ATOMIC_RELAXED);
}

void note_context_switch(uint32_t index, bool is_first)
{
    struct thread_prelude *prelude = &requests_state.threads[index];
    prelude->is_first = is_first;
    prelude->outside_at = 0;
    prelude->allocations_since_call = 0;
    clear_early_calls(prelude);
}

/* With no GVL, the frame's iseq may be moved by another thread's GC at any time. */
static bool has_surely_returned(const struct run *run, uint64_t context)
{
    return !run_has_frame(run, context) ||
           (AT(volatile uint64_t, run->frame + FRAME_ISEQ) != run->iseq &&
            AT(volatile uint32_t, config.at.gc_count) == run->gc_count);
}

struct meter *request_meters(uint32_t index)
{
    struct thread_track *thread = recorded_thread(index);
    if (!thread || thread->in_hook)
        return NULL;
    struct thread_prelude *prelude = &requests_state.threads[index];
    set_in_hook(thread, true);
    update_run(thread, context_for_call(thread));
    if (thread->owns_run &&
        thread->context == current_context(config.layout.context_is_thread_local) &&
        has_surely_returned(&context_state.runs[thread->run - 1], thread->context))
        end_run(thread, thread->run - 1);
    prelude->allocations_since_call = 0;
    prelude->has_early_calls |= !thread->run;
    set_in_hook(thread, false);
    return thread->run ? RECORDS->requests[thread->run - 1].counts.meters : prelude->early_calls;
}

/* As in a profile, a place where no run has begun is not searched again. */
INLINE uint32_t *searched_site(uint64_t context, unsigned kinds, uint32_t *fingerprint)
{
    uint64_t frame = WORD(context + CONTEXT_FRAME), end = frames_end(context);
    while (frame + config.at.frame_size < end && !runs_ruby_code(frame))
        frame += config.at.frame_size;
    uint64_t hash = (WORD(frame + FRAME_PC) + kinds) * HASH_FACTOR;
    *fingerprint = (uint32_t)(hash >> 16) | 1;
    return &requests_state.searched_sites[(hash >> 48) % SEARCHED_SITES];
}

static void search(struct thread_track *thread, struct thread_prelude *prelude, struct lane *lane,
                   struct ring_header *ring, unsigned kinds)
{
    bool is_expected =
        !thread->owns_run && prelude->allocations_since_call < ALLOCATIONS_WORTH_TIMING;
    uint32_t fingerprint = 0;
    uint32_t *site = is_expected ? NULL : searched_site(thread->context, kinds, &fingerprint);
    if ((!site || *site != fingerprint) && search_run(thread, lane, ring, kinds)) {
        restore_vectors(lane);
    } else if (site) {
        *site = fingerprint;
    }
    if (!thread->owns_run) {
        prelude->outside_at = is_expected ? ticks_now() : 0;
        prelude->allocations_since_call += is_expected;
        clear_early_calls(prelude);
    }
    prelude->is_first = false;
}

void track_request(uint32_t index, uint64_t object, struct lane *lane)
{
    struct thread_track *thread = recorded_thread(index);
    struct ring_header *ring = __atomic_load_n(&state.ring, __ATOMIC_RELAXED);
    uint64_t context = current_context(config.layout.context_is_thread_local);
    if (!thread || !ring || !context || !WORD(context + CONTEXT_FRAME))
        return;

    set_in_hook(thread, true);
    unsigned kinds = verify_run(thread, context);
    if (kinds)
        search(thread, &requests_state.threads[index], lane, ring, kinds);
    if (thread->run) {
        RECORDS->requests[thread->run - 1].counts.objects[WORD(object) & TYPE_MASK]++;
        if (!trace_config.records_objects)
            record_without_line(lane, ring, id_of_run(thread), object);
    }
    set_in_hook(thread, false);
}
