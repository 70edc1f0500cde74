/* Sites and stacks of the blocks that are allocated under the GVL. A site is a place in Ruby's code
 * together with a caller of malloc. Its first block gets a stack, as does its eighth. */
#include "agent.h"

#define SECOND_STACK_AFTER 7

int32_t native_stack_gap(void)
{
    uint32_t rate = config.stack_rate;
    uint32_t gap = rate ? random_gap(&native_state.lane, config.seed, rate) : INT32_MAX;
    return (int32_t)(gap < INT32_MAX ? gap : INT32_MAX) - 1;
}

void native_forget(uint64_t object)
{
    if (native_config.enabled)
        __atomic_fetch_add(generation_of(object), 1, __ATOMIC_RELAXED);
}

void native_forget_everything(void)
{
    if (native_config.enabled)
        __atomic_fetch_add(&native_state.epoch, UINT64_C(1) << 32, __ATOMIC_RELAXED);
}

/* The id that has this print, or else the one to replace. */
static uint64_t id_for(uint64_t print, uint64_t first_id, bool *known)
{
    uint64_t id = first_id + native_place(print);
    const uint64_t *prints = native_state.prints;
    id ^= (prints[id] & ~PRINT_STATE) != print;
    *known = (prints[id] & ~PRINT_STATE) == print;
    if (*known || !prints[id ^ 1])
        return *known ? id : id ^ 1;
    return prints[id] ? id ^ (random_gap(&native_state.lane, config.seed, 1024) & 1) : id;
}

static bool put_names(struct queue *queue, uint64_t id, uint64_t caller,
                      struct description *description)
{
    struct ring_definition *definition = &description->definition;
    const struct text *texts = description->texts;
    uint64_t size = sizeof(caller) + sizeof(*definition);
    definition->id = (uint16_t)id;
    for (size_t i = 0; i < RING_TEXTS; i++) {
        definition->lengths[i] = (uint16_t)texts[i].length;
        size += texts[i].length;
    }
    uint64_t count = (size + 7) / 8, *room = take_room(queue, 1 + count);
    if (!room)
        return false;
    room[1] = caller;
    *(struct ring_definition *)(room + 2) = *definition;
    char *end = (char *)(room + 2) + sizeof(*definition);
    for (size_t i = 0; i < RING_TEXTS; i++)
        if (texts[i].length)
            end = copy_bytes(end, texts[i].bytes, texts[i].length);
    commit(room, QUEUE_DEFINE, count);
    return true;
}

/* A print is kept only once its names are in the queue. */
static bool define(struct queue *queue, uint64_t id, uint64_t print, uint64_t caller,
                   struct description *description)
{
    bool passed = description->marks & MARK_PASS;
    __atomic_store_n(recent_place(native_state.prints[id]), 0, __ATOMIC_RELAXED);
    if (!passed && !put_names(queue, id, caller, description))
        return false;
    native_state.prints[id] = print | (passed ? PRINT_IS_PASSED : 0);
    return true;
}

static bool is_passed(uint64_t id)
{
    return (native_state.prints[id] & PRINT_STATE) == PRINT_IS_PASSED;
}

/* False if the queue is full. */
static bool put_frame(const struct request *request, const struct visit *visit, uint64_t frame)
{
    struct key key;
    uint64_t method;
    if (!key_of_frame(frame, runs_leaf_at_pc(request, frame), &key, &method))
        return true;
    bool known;
    uint64_t owner = key.tag & RING_ADDRESS_MASK;
    uint64_t print = native_print((struct key){key.pc, key.iseq, key.tag + *generation_of(owner)});
    uint64_t id = id_for(print, QUEUE_SITE_IDS, &known);
    if (!known) {
        struct description description;
        describe_frame(visit, key, frame, method, &description);
        if (!define(request->queue, id, print, 0, &description))
            return false;
    }
    return is_passed(id) || put_short(request->queue, QUEUE_FRAME, id);
}

static void put_stack(struct request *request, const struct visit *visit, uint32_t weight)
{
    uint64_t frame = request->innermost;
    if (!put_short(request->queue, QUEUE_STACK, weight))
        return;
    for (int depth = 0; frame < request->end && depth < RING_DEPTH_LIMIT; depth++) {
        if (!put_frame(request, visit, frame))
            return;
        frame += config.at.frame_size;
    }
    request->record = frame < request->end ? QUEUE_CUT_BLOCK : QUEUE_STACKED_BLOCK;
}

/* How many blocks this one's stack stands for; 0 if it gets none. */
static uint32_t weight_of(const struct request *request, bool is_new)
{
    uint64_t *print = &native_state.prints[request->site];
    uint32_t rate = config.stack_rate;
    if (is_new && rate > SECOND_STACK_AFTER)
        *print |= SECOND_STACK_AFTER;
    if (rate && (is_new || request->size >= ALWAYS_STACKED_BYTES))
        return 1;
    if (*print & PRINT_STATE)
        return --*print & PRINT_STATE ? 0 : SECOND_STACK_AFTER;
    if (native_state.blocks_to_stack-- > 0)
        return 0;
    bool started = native_state.count_started || rate == 1;
    native_state.count_started = true;
    native_state.blocks_to_stack = native_stack_gap();
    return started ? rate : 0;
}

bool objects_may_be_moving(void)
{
    uint64_t flags = config.at.counters[0] - GC_FLAGS_BEFORE_COUNTER;
    return ((int (*)(void))(uintptr_t)native_config.threads.during_gc)() ||
           (config.layout.compacts_outside_gc && AT(uint8_t, flags) & GC_FLAG_COMPACTING);
}

void name_request(struct request *request)
{
    struct queue *queue = request->queue;
    if (queue->head + QUEUE_LONGEST_RECORD > queue->limit || objects_may_be_moving())
        return;
    /* At a function's entry, no vector register holds anything. */
    native_state.lane.vectors_saved = true;
    struct visit visit = {.lane = &native_state.lane, .exclusive = runs_one_ractor()};

    for (uint64_t frame = request->innermost; frame < request->end; frame += config.at.frame_size) {
        if (!runs_ruby_code(frame))
            continue;
        struct key key = {WORD(frame + FRAME_PC) |
                              (frame == request->innermost ? PC_IS_INNERMOST : 0),
                          WORD(frame + FRAME_ISEQ), 0};
        bool known, is_new = false;
        uint64_t print = native_print((struct key){key.pc, key.iseq, request->caller});
        uint64_t id = id_for(print, 0, &known);
        if (!known) {
            struct description description;
            key.pc = marked_pc(request, frame);
            describe_site(&visit, key, frame, &description);
            if (!define(queue, id, print, request->caller, &description))
                return;
            is_new = !is_passed(id) && is_first_sight(hash_of_site(request->caller, &description));
        }
        if (is_passed(id))
            continue;
        request->record = QUEUE_BLOCK;
        request->site = id;
        uint32_t weight = weight_of(request, is_new);
        if (weight)
            put_stack(request, &visit, weight);
        return;
    }
}
