/* The long way to record a block, which takes the lock and may ask Ruby for names. */
#include "thread_state.h"

typedef uint64_t allocator(uint64_t, uint64_t, uint64_t);

uint64_t native_realloc(uint64_t old, uint64_t size, uint64_t flags, allocator *callee,
                        const uint64_t *return_slot);

INLINE bool has_gvl(uint64_t context)
{
    uint64_t thread = WORD(context + native_config.threads.thread_in_context);
    return thread && !WORD(thread + native_config.threads.blocking_in_thread);
}

/* While one Ractor runs, the GVL does the locking, and this only keeps a signal handler out. An
 * atomic instruction would make the thread wait for every cache miss before it. */
INLINE bool try_lock(void)
{
    if (UNLIKELY(!runs_one_ractor()))
        return !__atomic_exchange_n(&native_state.locked, true, __ATOMIC_ACQUIRE);
    if (UNLIKELY(__atomic_load_n(&native_state.locked, __ATOMIC_RELAXED)))
        return false;
    __atomic_store_n(&native_state.locked, true, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

/* True if the reader knows the site, and no stack is due. */
INLINE bool find_known_site(struct request *request)
{
    uint64_t frame = request->innermost;
    while (!runs_ruby_code(frame))
        if ((frame += config.at.frame_size) >= request->end)
            return false;
    uint64_t print = native_print(
        (struct key){WORD(frame + FRAME_PC) | (frame == request->innermost ? PC_IS_INNERMOST : 0),
                     WORD(frame + FRAME_ISEQ), request->caller});
    uint64_t id = recent_id(print);
    if (id >= QUEUE_SITE_IDS) {
        id = native_place(print);
        if (native_state.prints[id] != print && native_state.prints[id ^= 1] != print)
            return false;
        __atomic_store_n(recent_place(print), (print & RECENT_PRINT_BITS) | id, __ATOMIC_RELEASE);
    }
    if (native_state.blocks_to_stack <= 0 || request->size >= ALWAYS_STACKED_BYTES)
        return false;
    native_state.blocks_to_stack--;
    request->record = QUEUE_BLOCK;
    request->site = id;
    return true;
}

/* As when realloc calls malloc, or jumps to it with our own return address. */
static bool is_nested(uint64_t caller)
{
    bool nested = caller - (uintptr_t)&config < AGENT_CODE_BYTES;
    for (size_t i = 0; !nested && i < NATIVE_ALLOCATING_FUNCTIONS; i++)
        nested =
            caller > native_config.allocating[i].start && caller <= native_config.allocating[i].end;
    return nested;
}

/* False if the call is part of another. Either way, end_request() must follow. */
INLINE bool start_request(struct request *request, struct queue *queue, uint64_t size,
                          const uint64_t *return_slot)
{
    uint64_t context = own_context((uintptr_t)return_slot);
    /* With every field named, or the compiler clears it by a slow `rep stos`. */
    *request = (struct request){.queue = queue,
                                .caller = find_caller(queue, return_slot),
                                .size = size,
                                .innermost = 0,
                                .end = 0,
                                .record = QUEUE_RAW_BLOCK,
                                .site = 0,
                                .has_gvl = false,
                                .locked = false};
    request->has_gvl = find_frames(context, &request->innermost, &request->end) && has_gvl(context);
    request->locked = request->has_gvl && try_lock();
    if (request->locked && find_known_site(request))
        return true;
    if (is_nested(request->caller))
        return false;
    if (request->locked)
        name_request(request);
    return true;
}

INLINE void end_request(const struct request *request)
{
    if (request->locked)
        __atomic_store_n(&native_state.locked, false, __ATOMIC_RELEASE);
}

INLINE void put_block(const struct request *request, uint64_t address)
{
    if (request->record == QUEUE_RAW_BLOCK) {
        put_raw_block(request, address);
        return;
    }
    uint64_t *room = take_room(request->queue, 2);
    if (room)
        commit_block(room, request->record, address, request->size, request->site);
    else
        count_dropped_call(request->queue);
}

INLINE void put_or_drop(struct queue *queue, enum queue_record record, uint64_t address)
{
    if (!put_short(queue, record, address))
        count_dropped_call(queue);
}

uint64_t record_block_slowly(uint64_t address, uint64_t size, const uint64_t *return_slot,
                             struct queue *queue)
{
    struct request request;
    if (start_request(&request, queue, size, return_slot))
        put_block(&request, address);
    end_request(&request);
    return address;
}

/* Names are taken before the call. After it, Ruby's own tables may point to freed memory. */
uint64_t native_realloc(uint64_t old, uint64_t size, uint64_t flags, allocator *callee,
                        const uint64_t *return_slot)
{
    struct queue *queue = open_queue();
    struct request request;
    if (!queue)
        return callee(old, size, flags);
    bool counts = start_request(&request, queue, size, return_slot);
    if (counts)
        put_or_drop(queue, QUEUE_REALLOC, old);
    uint64_t address = callee(old, size, flags);

    /* A copy that was forked meanwhile has no queue. */
    if (counts && open_queue()) {
        if (address)
            put_block(&request, address);
        else if (size)
            put_or_drop(queue, QUEUE_REALLOC_FAILED, old);
    }
    end_request(&request);
    return address;
}
