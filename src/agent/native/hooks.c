/* What the wrappers call. */
#include "native.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HELPER_DEPTH_LIMIT 8
#define SHALLOW_STACK 0x10000
#define CONTEXT_TAG 24

typedef uint64_t allocator(uint64_t, uint64_t, uint64_t);

typedef uint64_t hook(uint64_t, uint64_t, uint64_t, allocator *, unsigned, const uint64_t *);

hook native_malloc, native_allocate;
void native_free(uint64_t address);

INLINE struct queue *open_queue(void)
{
    struct ring_header *ring = __atomic_load_n(&gate.ring, __ATOMIC_RELAXED);
    return ring ? queue_after(ring) : NULL;
}

INLINE void put_or_drop(struct queue *queue, enum queue_record record, uint64_t address)
{
    if (UNLIKELY(!put_short(queue, record, address)))
        __atomic_fetch_add(&queue->dropped, 1, __ATOMIC_RELAXED);
}

__attribute__((hot)) void native_free(uint64_t address)
{
    struct queue *queue = open_queue();
    if (queue)
        put_or_drop(queue, QUEUE_FREE, address);
}

INLINE uint64_t rule_for(const struct queue *queue, uint64_t return_address)
{
    uint64_t place = queue_rule_place(return_address), rule;
    if (!(queue->has_rule[place / 64] >> place % 64 & 1))
        return 0;
    for (int left = QUEUE_RULES; left && (rule = queue->rules[place]); left--) {
        if ((rule & RING_ADDRESS_MASK) == return_address)
            return rule >> RING_ADDRESS_BITS;
        place = (place + 1) % QUEUE_RULES;
    }
    return 0;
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
    uint64_t top, context = current_context(true);
    __asm__("mov %%fs:0, %0" : "=r"(top));
    uint64_t depth = top - stack_pointer;
    return context && depth < SHALLOW_STACK && top - WORD(context + CONTEXT_TAG) > depth ? 0
                                                                                         : context;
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

/* Tells whether the thread has the GVL. The oldest frame is a dummy that outlives the heap. */
INLINE bool find_frames(struct request *request, uint64_t context)
{
    const struct ruby_threads *threads = &native_config.threads;
    uint64_t frame = context ? WORD(context + CONTEXT_FRAME) : 0;
    if (UNLIKELY(!frame || frame < WORD(context + CONTEXT_STACK)))
        return false;
    request->innermost = frame;
    request->end = frames_end(context) - config.at.frame_size;
    uint64_t thread = WORD(context + threads->thread_in_context);
    return LIKELY(frame < request->end) && LIKELY(thread) &&
           LIKELY(!WORD(thread + threads->blocking_in_thread));
}

/* While one Ractor runs, the GVL does the locking, and this only keeps a signal handler out. An
 * atomic instruction would make the thread wait for every cache miss before it. */
INLINE bool try_lock(void)
{
    if (UNLIKELY(!runs_one_ractor()))
        return !__atomic_exchange_n(&native_gate.locked, true, __ATOMIC_ACQUIRE);
    if (UNLIKELY(__atomic_load_n(&native_gate.locked, __ATOMIC_RELAXED)))
        return false;
    __atomic_store_n(&native_gate.locked, true, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

/* The common case: the reader knows the site, and no stack is due. */
INLINE bool find_known_site(struct request *request)
{
    uint64_t frame = request->innermost;
    while (!runs_ruby_code(frame))
        if (UNLIKELY((frame += config.at.frame_size) >= request->end))
            return false;
    uint64_t print = native_print(
        (struct key){WORD(frame + FRAME_PC) | (frame == request->innermost ? PC_IS_INNERMOST : 0),
                     WORD(frame + FRAME_ISEQ), request->caller});
    uint64_t *recent = recent_place(print), id = *recent ^ (print & RECENT_PRINT_BITS);
    if (UNLIKELY(id >= QUEUE_SITE_IDS)) {
        id = native_place(print);
        if (native_gate.prints[id] != print && native_gate.prints[id ^= 1] != print)
            return false;
        *recent = (print & RECENT_PRINT_BITS) | id;
    }
    if (UNLIKELY(native_gate.blocks_to_stack <= 0 || request->size >= ALWAYS_STACKED_BYTES))
        return false;
    native_gate.blocks_to_stack--;
    request->record = QUEUE_BLOCK;
    request->site = id;
    return true;
}

/* As when realloc calls malloc, or jumps to it with our own return address. */
__attribute__((noinline)) static bool is_nested(uint64_t caller)
{
    bool nested = caller - (uintptr_t)&config < AGENT_CODE_BYTES;
    for (size_t i = 0; i < NATIVE_ALLOCATING_FUNCTIONS; i++)
        nested |=
            caller > native_config.allocating[i].start && caller <= native_config.allocating[i].end;
    return nested;
}

INLINE void put_block(const struct request *request, uint64_t address)
{
    uint64_t *room = take_room(request->queue, 2);
    if (UNLIKELY(!room)) {
        __atomic_fetch_add(&request->queue->dropped, 1, __ATOMIC_RELAXED);
        return;
    }
    room[1] = request->size | request->site << QUEUE_SIZE_BITS;
    commit(room, request->record, address);
}

INLINE uint64_t size_of(unsigned shape, uint64_t first, uint64_t second, uint64_t third)
{
    return shape == SHAPE_MALLOC           ? first
           : shape == SHAPE_CALLOC         ? first * second
           : shape == SHAPE_POSIX_MEMALIGN ? third
                                           : second;
}

/* Names are taken before the call. After a realloc, Ruby's own tables may point to freed memory. */
INLINE uint64_t allocate(uint64_t first, uint64_t second, uint64_t third, allocator *callee,
                         unsigned shape, const uint64_t *return_slot)
{
    struct queue *queue = open_queue();
    if (UNLIKELY(!queue))
        return callee(first, second, third);
    struct request request = {queue, find_caller(queue, return_slot),
                              size_of(shape, first, second, third), .record = QUEUE_RAW_BLOCK};
    bool locked = find_frames(&request, own_context((uintptr_t)return_slot)) && try_lock();
    bool counts = true;
    if (UNLIKELY(!locked) || UNLIKELY(!find_known_site(&request))) {
        counts = !is_nested(request.caller);
        if (counts && locked)
            name_request(&request);
    }

    bool moves = shape == SHAPE_REALLOC && first && counts;
    if (moves)
        put_or_drop(queue, QUEUE_REALLOCATING, first);
    uint64_t result = callee(first, second, third);
    uint64_t address = shape != SHAPE_POSIX_MEMALIGN ? result : (uint32_t)result ? 0 : WORD(first);

    /* A copy that was forked meanwhile has no queue. */
    if (LIKELY(counts && open_queue())) {
        if (LIKELY(address && request.record != QUEUE_RAW_BLOCK))
            put_block(&request, address);
        else if (address)
            put_raw_block(&request, address);
        else if (moves && request.size)
            put_or_drop(queue, QUEUE_KEPT, first);
    }
    if (locked)
        __atomic_store_n(&native_gate.locked, false, __ATOMIC_RELEASE);
    return result;
}

/* Most calls are of malloc, which gets a shorter copy whose call is easy to predict. */
__attribute__((hot)) uint64_t native_malloc(uint64_t size, uint64_t second, uint64_t third,
                                            allocator *callee, unsigned shape,
                                            const uint64_t *return_slot)
{
    (void)shape;
    return allocate(size, second, third, callee, SHAPE_MALLOC, return_slot);
}

uint64_t native_allocate(uint64_t first, uint64_t second, uint64_t third, allocator *callee,
                         unsigned shape, const uint64_t *return_slot)
{
    return allocate(first, second, third, callee, shape, return_slot);
}
