/* The slow path of malloc, and the only path of realloc, which takes the lock and may ask Ruby for
 * names. */
#include "thread_state.h"

typedef uint64_t allocator(uint64_t, uint64_t, uint64_t);

uint64_t malloc_record_realloc(uint64_t old, uint64_t size, uint64_t flags, allocator *callee,
                               const uint64_t *return_slot);

INLINE bool has_gvl(uint64_t context)
{
    uint64_t thread = WORD(context + malloc_config.threads.thread_in_context);
    return thread && !WORD(thread + malloc_config.threads.blocking_in_thread);
}

/* While one Ractor runs, the GVL does the locking, and this only keeps a signal handler out. An
 * atomic instruction would make the thread wait for every cache miss before it. */
INLINE bool try_lock(void)
{
    if (UNLIKELY(!runs_one_ractor()))
        return !__atomic_exchange_n(&malloc_state.locked, true, __ATOMIC_ACQUIRE);
    if (UNLIKELY(__atomic_load_n(&malloc_state.locked, __ATOMIC_RELAXED)))
        return false;
    __atomic_store_n(&malloc_state.locked, true, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

/* True if the reader knows the site, and no stack is due. */
INLINE bool use_known_site(struct malloc_call *call)
{
    uint64_t frame = call->innermost;
    while (!runs_ruby_code(frame))
        if ((frame += config.at.frame_size) >= call->end)
            return false;
    const struct cache_entry *site =
        find_known_site(key_of_site(frame, call->innermost, call->caller));
    if (!site || is_stack_due(call->size))
        return false;
    MALLOC_LANE->allocations_to_stack--;
    call->record = QUEUE_BLOCK;
    call->site = id_of(MALLOC_LANE, site);
    return true;
}

/* Whether the allocator itself is the caller, as when realloc calls malloc, or jumps to it with our
 * own return address. */
static bool is_nested(uint64_t caller)
{
    bool nested = caller - (uintptr_t)&config < AGENT_CODE_BYTES;
    for (size_t i = 0; !nested && i < MALLOC_ALLOCATING_FUNCTIONS; i++)
        nested =
            caller > malloc_config.allocating[i].start && caller <= malloc_config.allocating[i].end;
    return nested;
}

INLINE void describe_thread(struct malloc_call *call, struct queue *queue, uint64_t size,
                            uint64_t caller)
{
    uint64_t context = own_context((uintptr_t)call);
    /* With every field named, or the compiler clears it by a slow `rep stos`. */
    *call = (struct malloc_call){.queue = queue,
                                 .caller = caller,
                                 .size = size,
                                 .context = context,
                                 .innermost = 0,
                                 .end = 0,
                                 .record = QUEUE_RAW_BLOCK,
                                 .site = 0,
                                 .has_gvl = false,
                                 .locked = false,
                                 .is_sample = false,
                                 .sample_stack_weight = 0};
    call->has_gvl = find_frames(context, &call->innermost, &call->end) && has_gvl(context);
}

/* False if the call is nested in another. Either way, end_call() must follow. */
INLINE bool start_call(struct malloc_call *call, struct queue *queue, uint64_t size,
                       const uint64_t *return_slot)
{
    describe_thread(call, queue, size, find_caller(queue, return_slot));
    call->locked = call->has_gvl && try_lock();
    if (call->locked && use_known_site(call))
        return true;
    if (is_nested(call->caller))
        return false;
    if (call->locked)
        name_call(call);
    return true;
}

INLINE void end_call(const struct malloc_call *call)
{
    if (call->locked)
        __atomic_store_n(&malloc_state.locked, false, __ATOMIC_RELEASE);
}

INLINE void put_block(const struct malloc_call *call, uint64_t address)
{
    if (call->record == QUEUE_RAW_BLOCK) {
        put_raw_block(call, address);
        return;
    }
    uint64_t *space = reserve_record(call->queue, 2);
    if (space)
        commit_block(space, call->record, address, call->size, call->site);
    else
        count_dropped_call(call->queue);
}

INLINE void put_or_drop(struct queue *queue, enum queue_record record, uint64_t address)
{
    if (!put_short(queue, record, address))
        count_dropped_call(queue);
}

uint64_t record_block_slowly(uint64_t address, uint64_t size, const uint64_t *return_slot,
                             struct queue *queue)
{
    struct malloc_call call;
    if (start_call(&call, queue, size, return_slot))
        put_block(&call, address);
    end_call(&call);
    return address;
}

/* Where a GC could run, the VM's stack is valid. */
static void name_sample(struct malloc_call *call, struct sample sample, bool could_gc,
                        bool may_name)
{
    call->is_sample = true;
    if (!malloc_config.has_lines) {
        call->innermost = call->end = 0;
        return;
    }
    if (call->has_gvl && could_gc)
        find_context_of_sample();
    call->sample_stack_weight = sample_stack_weight(call, sample);
    call->locked = may_name && call->has_gvl && try_lock();
    if (call->locked)
        name_call(call);
}

/* Gives no sample if it is not Ruby's own. Otherwise end_call() must follow. */
static struct sample start_sample(struct malloc_call *call, struct queue *queue,
                                  struct sample sample, const uint64_t *return_slot, bool may_name)
{
    if (!sample.bytes || *return_slot < malloc_config.ruby_start ||
        *return_slot >= malloc_config.ruby_end || is_nested(*return_slot))
        return (struct sample){0};
    describe_thread(call, queue, sample.size, find_caller(queue, return_slot));
    bool is_behind_helper = call->caller != *return_slot; /* such as ruby_xmalloc */
    name_sample(call, sample, is_behind_helper, may_name);
    return sample;
}

static void put_sampled_block(const struct malloc_call *call, struct sample sample,
                              uint64_t address)
{
    if (put_sample(call, sample, address))
        put_block(call, address);
    else
        count_dropped_call(call->queue);
}

void record_sample(uint64_t address, uint64_t size, const uint64_t *return_slot,
                   struct queue *queue)
{
    struct malloc_call call;
    struct sample sample =
        start_sample(&call, queue, take_sample(&state.malloc_countdown, size), return_slot, true);
    if (!sample.bytes)
        return;
    put_sampled_block(&call, sample, address);
    end_call(&call);
}

/* Ruby falls back on ruby_xmalloc when that heap is full, so a GC could run here. */
void record_transient_sample(uint64_t object, struct sample sample, struct queue *queue)
{
    struct malloc_call call;
    sample.is_transient = true;
    describe_thread(&call, queue, sample.size, 0);
    name_sample(&call, sample, true, true);
    put_sampled_block(&call, sample, object);
    end_call(&call);
}

/* Names are taken before the call. After it, Ruby's own tables may point to freed memory. */
uint64_t malloc_record_realloc(uint64_t old, uint64_t size, uint64_t flags, allocator *callee,
                               const uint64_t *return_slot)
{
    struct queue *queue = open_queue();
    struct malloc_call call, sampled_call;
    call.locked = sampled_call.locked = false;
    if (!queue)
        return callee(old, size, flags);
    bool counts = malloc_config.is_exact && start_call(&call, queue, size, return_slot);
    if (counts)
        put_or_drop(queue, QUEUE_REALLOC, old);
    else if (!malloc_config.is_exact)
        malloc_record_sampled_free(old);
    /* The queue has one named stack at a time, so a second call is left raw. */
    struct sample sample = {0};
    if (size && is_sample_due(realloc_countdown(size), size))
        sample = start_sample(&sampled_call, queue, take_sample(realloc_countdown(size), size),
                              return_slot, !counts);
    uint64_t address = callee(old, size, flags);

    /* A copy that was forked meanwhile has no queue. */
    if (open_queue()) {
        if (counts && address)
            put_block(&call, address);
        else if (counts && size)
            put_or_drop(queue, QUEUE_REALLOC_FAILED, old);
        if (sample.bytes && address)
            put_sampled_block(&sampled_call, sample, address);
    }
    end_call(&call);
    end_call(&sampled_call);
    return address;
}
