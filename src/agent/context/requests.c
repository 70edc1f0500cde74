/* Tracks which request each thread is serving. A request lasts as long as the frame that rack.c
 * finds, which is checked at each allocation and at each call that may block. */
#include "agent.h"

/* A thread that allocates this much with no I/O is not about to start a request. */
#define ALLOCATIONS_WORTH_TIMING 4096
#define METHOD_BYTES 24
/* Tells the VM stacks apart: by default a Thread's is twice this size, and a Fiber's half. */
#define THREAD_STACK_WORDS 0x10000

static struct thread_track *state_of(uint32_t index)
{
    return context_config.shared && index < TRACE_THREADS ? &context_state.threads[index] : NULL;
}

/* Index of the context's request plus 1; 0 for none. */
static uint32_t request_of(uint64_t context)
{
    for (uint32_t i = 0, used = context_state.requests_used; i < used && context; i++)
        if (context_state.request_contexts[i] == context)
            return i + 1;
    return 0;
}

static uint64_t ruby_thread_of(uint64_t context)
{
    return context_config.context_thread ? WORD(context + context_config.context_thread) : 0;
}

/* A Fiber with no request of its own, such as an Enumerator's, works for that of its Thread. But
 * where requests run in Fibers, such a Fiber may just as well belong to the server. */
static void find_request(struct thread_track *thread, uint64_t context)
{
    thread->changes_seen = __atomic_load_n(&context_state.request_changes, __ATOMIC_ACQUIRE);
    thread->context = context;
    thread->request = request_of(context);
    thread->owns_request = thread->request;
    if (thread->owns_request)
        thread->host_context = context;
    if (thread->owns_request || !context || thread->interleaves)
        return;
    uint32_t host = request_of(thread->host_context);
    thread->request = host && !context_state.requests[host - 1].is_in_fiber ? host : 0;
}

INLINE void update(struct thread_track *thread, uint64_t context)
{
    if (UNLIKELY(thread->context != context ||
                 thread->changes_seen != context_state.request_changes))
        find_request(thread, context);
}

/* Without thread-local contexts, the VM has only that of the GVL's holder, which may be another
 * thread. */
static uint64_t context_for_call(const struct thread_track *thread)
{
    uint64_t context = current_context(config.layout.context_is_thread_local);
    if (config.layout.context_is_thread_local || context == thread->allocation_context)
        return context;
    uint32_t request = request_of(context);
    bool is_ours = request && state_of(RECORDS->requests[request - 1].thread) == thread;
    return is_ours ? context : thread->allocation_context;
}

struct request_record *current_request(uint32_t index)
{
    struct thread_track *thread = state_of(index);
    if (!thread || thread->in_hook)
        return NULL;
    update(thread, context_for_call(thread));
    return thread->request ? &RECORDS->requests[thread->request - 1] : NULL;
}

static void set_request_context(struct thread_track *thread, uint32_t number, uint64_t context)
{
    context_state.request_contexts[number] = context;
    __atomic_fetch_add(&context_state.request_changes, 1, __ATOMIC_RELEASE);
    thread->searched_depth = 0;
    find_request(thread, thread->context);
}

static void end_request(struct thread_track *thread, uint32_t index, uint32_t number)
{
    struct request_record *record = &RECORDS->requests[number];
    record->ended = thread->outside_at = ticks_now();
    /* A thread's usage says nothing about one of several requests that it interleaves. */
    record->has_usage = record->has_usage && !thread->interleaves && record->thread == index &&
                        read_usage(&record->usage);
    uint64_t *used = (uint64_t *)&record->usage;
    const uint64_t *before = (const uint64_t *)&context_state.requests[number].usage;
    for (size_t i = 0; i < sizeof(record->usage) / sizeof(*used); i++)
        used[i] -= before[i];
    set_request_context(thread, number, 0);
    __atomic_fetch_or(&RECORDS->ended[number / 64], UINT64_C(1) << number % 64, __ATOMIC_RELEASE);
}

static bool has_frame(const struct open_request *request, uint64_t context)
{
    uint64_t innermost = WORD(context + CONTEXT_FRAME);
    return WORD(context + CONTEXT_STACK) == request->stack && innermost &&
           innermost <= request->frame && request->frame < frames_end(context);
}

/* With no GVL, the frame's iseq may be moved by another thread's GC at any time. */
static bool has_surely_returned(const struct open_request *request, uint64_t context)
{
    return !has_frame(request, context) ||
           (AT(volatile uint64_t, request->frame + FRAME_ISEQ) != request->iseq &&
            AT(volatile uint32_t, config.at.gc_count) == request->gc_count);
}

struct meter *request_meters(uint32_t index)
{
    struct thread_track *thread = state_of(index);
    if (!thread || thread->in_hook)
        return NULL;
    thread->in_hook = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    update(thread, context_for_call(thread));
    if (thread->owns_request &&
        thread->context == current_context(config.layout.context_is_thread_local) &&
        has_surely_returned(&context_state.requests[thread->request - 1], thread->context))
        end_request(thread, index, thread->request - 1);
    thread->allocations_since_call = 0;
    thread->has_early_calls |= !thread->request;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->in_hook = false;
    return thread->request ? RECORDS->requests[thread->request - 1].counts.meters
                           : thread->early_calls;
}

INLINE bool is_in_progress(struct open_request *request, uint64_t context)
{
    if (!has_frame(request, context))
        return false;
    uint64_t iseq = WORD(request->frame + FRAME_ISEQ), pc = WORD(request->frame + FRAME_PC);
    if (iseq != request->iseq && (!iseq || WORD(iseq + ISEQ_BODY) != request->body))
        return false;
    /* The method may assign to its parameter, but a new call of it starts over. */
    if (WORD(request->env_at) != request->env && pc <= request->pc)
        return false;
    request->iseq = iseq;
    request->pc = pc;
    request->env = WORD(request->env_at);
    request->gc_count = gc_count();
    return true;
}

/* Takes the lowest free record, so that few pages are ever touched; TRACE_REQUESTS if none is free.
 */
static uint32_t take_record(void)
{
    for (uint32_t word = 0; word < TRACE_REQUESTS / 64; word++) {
        for (uint64_t free; (free = ~__atomic_load_n(&RECORDS->taken[word], __ATOMIC_RELAXED));) {
            uint64_t bit = free & -free;
            if (!(__atomic_fetch_or(&RECORDS->taken[word], bit, __ATOMIC_ACQUIRE) & bit))
                return word * 64 + (uint32_t)__builtin_ctzl(free);
        }
    }
    return TRACE_REQUESTS;
}

static void append(struct request_record *record, struct text text, uint16_t limit, char stop)
{
    for (uint64_t i = 0; i < text.length && record->line_length < limit && text.bytes[i] != stop;
         i++)
        record->line[record->line_length++] = text.bytes[i];
}

static void clear_early_calls(struct thread_track *thread)
{
    __builtin_memset(thread->early_calls, 0, sizeof(thread->early_calls));
    thread->has_early_calls = false;
}

static void describe(struct request_record *record, struct thread_track *thread,
                     const struct rack_call *call)
{
    append(record, call->method, METHOD_BYTES, ' ');
    append(record, (struct text){" ", 1}, REQUEST_LINE_BYTES, '\0');
    /* A careless server may have left the query string in the path. */
    append(record, call->script_name, REQUEST_LINE_BYTES, '?');
    append(record, call->path_info, REQUEST_LINE_BYTES, '?');
    if (thread->has_early_calls) {
        copy_bytes((char *)record->counts.meters, (const char *)thread->early_calls,
                   sizeof(thread->early_calls));
        clear_early_calls(thread);
    }
    __atomic_store_n(&record->started, thread->outside_at ? thread->outside_at : ticks_now(),
                     __ATOMIC_RELEASE);
}

static __attribute__((noinline)) void begin_request(struct thread_track *thread, uint32_t index,
                                                    const struct rack_call *call, bool is_first)
{
    uint32_t host = request_of(thread->host_context);
    if (host && context_state.requests[host - 1].env == WORD(call->env_at))
        return; /* a middleware has passed the request on to a Fiber */
    uint32_t number = take_record();
    if (number == TRACE_REQUESTS) {
        __atomic_fetch_add(&RECORDS->lost_requests, 1, __ATOMIC_RELAXED);
        return;
    }
    for (uint32_t used; (used = context_state.requests_used) <= number;)
        (void)__sync_bool_compare_and_swap(&context_state.requests_used, used, number + 1);

    uint64_t context = thread->context, iseq = WORD(call->frame + FRAME_ISEQ);
    struct open_request *request = &context_state.requests[number];
    *request = (struct open_request){.stack = WORD(context + CONTEXT_STACK),
                                     .frame = call->frame,
                                     .iseq = iseq,
                                     .body = WORD(iseq + ISEQ_BODY),
                                     .pc = WORD(call->frame + FRAME_PC),
                                     .env_at = call->env_at,
                                     .env = WORD(call->env_at),
                                     .ruby_thread = ruby_thread_of(context),
                                     .gc_count = gc_count(),
                                     .is_in_fiber =
                                         WORD(context + CONTEXT_STACK_WORDS) < THREAD_STACK_WORDS};
    struct request_record *record = &RECORDS->requests[number];
    thread->interleaves |= host != 0;
    record->thread = index;
    record->began_unseen = is_first;
    record->has_usage = read_usage(&request->usage);
    describe(record, thread, call);
    set_request_context(thread, number, context);
}

static __attribute__((noinline)) void switch_context(struct thread_track *thread, uint64_t context)
{
    find_request(thread, context);
    /* With M:N scheduling, one native thread runs several of Ruby's. */
    if (thread->request && !thread->owns_request &&
        context_state.requests[thread->request - 1].ruby_thread != ruby_thread_of(context)) {
        thread->interleaves = true;
        thread->request = 0;
    }
    thread->allocation_context = context;
    thread->searched_depth = 0;
    thread->outside_at = 0;
    if (thread->has_early_calls)
        clear_early_calls(thread);
}

static void look_for_request(struct thread_track *thread, uint32_t index, bool is_first)
{
    struct rack_call call;
    if (find_rack_call(thread, thread->context, &call)) {
        begin_request(thread, index, &call, is_first);
        return;
    }
    thread->outside_at =
        thread->allocations_since_call < ALLOCATIONS_WORTH_TIMING ? ticks_now() : 0;
    thread->allocations_since_call += thread->outside_at != 0;
    if (thread->has_early_calls)
        clear_early_calls(thread);
}

void track_request(uint32_t index, uint64_t object, struct lane *lane)
{
    struct thread_track *thread = state_of(index);
    uint64_t context = current_context(config.layout.context_is_thread_local);
    if (!thread || !context || !WORD(context + CONTEXT_FRAME)) {
        follow_object(lane, 0, object);
        return;
    }

    thread->in_hook = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool is_first = !thread->allocation_context;
    if (UNLIKELY(thread->allocation_context != context))
        switch_context(thread, context);
    update(thread, context);
    if (thread->owns_request &&
        UNLIKELY(!is_in_progress(&context_state.requests[thread->request - 1], context)))
        end_request(thread, index, thread->request - 1);
    if (!thread->owns_request)
        look_for_request(thread, index, is_first);
    if (thread->request)
        RECORDS->requests[thread->request - 1].counts.objects[WORD(object) & TYPE_MASK]++;
    follow_object(lane, thread->request, object);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->in_hook = false;
}

/* A thread that is killed, or that ends with a request, allocates nothing more, so its requests are
 * ended here. */
void end_thread_requests(void)
{
    uint32_t index = state.ring && context_config.shared ? thread_index() : TRACE_THREADS;
    struct thread_track *thread = state_of(index);
    if (!thread)
        return;
    thread->in_hook = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    uint64_t context = current_context(config.layout.context_is_thread_local);
    uint64_t ruby_thread = ruby_thread_of(context);
    for (uint32_t i = 0, used = context_state.requests_used; i < used; i++) {
        uint64_t other = context_state.request_contexts[i];
        if (other == context ||
            (other && ruby_thread && context_state.requests[i].ruby_thread == ruby_thread))
            end_request(thread, index, i);
    }
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->in_hook = false;
}
