/* Samples Ruby's own blocks by their bytes. A block is taken if a point falls in it, where the
 * points are a random gap apart in the stream of all bytes, and it stands for the mean gap. */
#include "../context/agent.h"
#include "agent.h"

/* The gap grows with the bytes so far. So a short profile is as precise as a long one, and a long
 * one takes few samples a second. */
#define LEAST_GAP 256
#define MOST_GAP 0x8000
#define BYTES_PER_GAP_BYTE 512
#define LARGE_BYTES (2 * MOST_GAP)
#define COARSE_GAP 0x40000
#define GAPS_PER_STACK 16

#define SEARCHED_WORDS 160
#define TAG_DISTANCE_LIMIT (UINT64_C(16) << 20)
#define STACK_NEIGHBOURHOOD (UINT64_C(1) << 16)
#define LOWEST_OBJECT 0x100000

static uint32_t mean_gap(void)
{
    if (malloc_config.is_coarse)
        return COARSE_GAP;
    uint64_t gap = state.sampled_bytes / BYTES_PER_GAP_BYTE;
    return (uint32_t)(gap < LEAST_GAP ? LEAST_GAP : gap > MOST_GAP ? MOST_GAP : gap);
}

/* A block that is longer than any gap is always due, so it needs no estimate. */
struct sample take_sample(uint64_t *countdown, uint64_t size)
{
    uint32_t gap = mean_gap();
    uint64_t left = __atomic_load_n(countdown, __ATOMIC_RELAXED);
    struct sample sample = {.is_estimate = size < 2 * (uint64_t)gap};
    if (!left)
        left = random_gap(MALLOC_LANE, config.seed, gap); /* the very first */
    if (sample.is_estimate) {
        for (; left <= size; left += random_gap(MALLOC_LANE, config.seed, gap))
            sample.bytes += gap;
        left -= size;
    } else {
        sample.bytes = size;
    }
    __atomic_store_n(countdown, left, __ATOMIC_RELAXED);
    state.sampled_bytes += sample.bytes < LARGE_BYTES ? sample.bytes : 0;
    return sample;
}

/* Stacks too are sampled by bytes, apart from a site's first. */
uint32_t sample_stack_weight(const struct malloc_call *call, struct sample sample)
{
    if (config.stack_rate <= 1 || !sample.bytes)
        return config.stack_rate == 1;
    uint32_t weight = (uint32_t)(GAPS_PER_STACK * (uint64_t)mean_gap() / sample.bytes);
    if (is_first_at_site(call, 1) || weight <= 1)
        return 1;
    return random_gap(MALLOC_LANE, config.seed, UINT16_MAX) % weight ? 0 : weight;
}

static bool is_evacuating(void)
{
    return malloc_config.transient_heap &&
           AT(uint32_t, malloc_config.transient_heap + TRANSIENT_STATUS) == TRANSIENT_IS_EVACUATING;
}

void find_context_of_sample(void)
{
    struct ring_header *ring = state.ring;
    bool began_job = false;
    if (!context_config.threads || !runs_one_ractor() || is_evacuating() ||
        objects_may_be_moving() || cannot_record(MAIN_LANE, ring))
        return;
    MAIN_LANE->vectors_saved = true; /* at a function's entry, no vector register holds anything */
    (void)follow_context(MAIN_LANE, ring, &began_job);
    MAIN_LANE->vectors_saved = false;
    MAIN_LANE->free_limit = NULL;
}

static uint64_t ring_position(void)
{
    const struct ring_header *ring = __atomic_load_n(&state.ring, __ATOMIC_RELAXED);
    return ring ? __atomic_load_n(&ring->lanes[0].position, __ATOMIC_RELAXED) : 0;
}

static bool could_be_object(uint64_t word, uint64_t stack_pointer)
{
    return !(word & IMMEDIATE_MASK) && word >= LOWEST_OBJECT && word <= RING_ADDRESS_MASK &&
           word - stack_pointer + STACK_NEIGHBOURHOOD > 2 * STACK_NEIGHBOURHOOD &&
           word - (uintptr_t)&state > sizeof(state) + sizeof(malloc_state);
}

/* The search ends at the context's innermost tag, up to which the stack is sure to be mapped. It
 * starts below our caller's frame, which has the registers. */
static __attribute__((noinline)) void find_candidates(const struct malloc_call *call,
                                                      uint64_t address, uint64_t *candidates)
{
    uint64_t at = (uintptr_t)__builtin_frame_address(0), start = at, count = 0;
    uint64_t tag = call->has_gvl ? WORD(call->context + CONTEXT_TAG) : 0;
    uint64_t end = tag - at > TAG_DISTANCE_LIMIT ? at : tag;
    for (; at < end && at < start + SEARCHED_WORDS * 8UL && count < QUEUE_CANDIDATES; at += 8) {
        uint64_t word = AT(volatile uint64_t, at);
        bool is_new =
            word != address && could_be_object(word, start) &&
            word - (uintptr_t)call->queue > sizeof(struct queue) - sizeof(call->queue->words);
        for (uint64_t i = 0; is_new && i < count; i++)
            is_new = candidates[i] != word;
        if (is_new)
            candidates[count++] = word;
    }
}

bool put_sample(const struct malloc_call *call, struct sample sample, uint64_t address)
{
    __builtin_unwind_init(); /* saves every register that a caller may keep the owner in */
    uint64_t *space = reserve_record(call->queue, QUEUE_SAMPLE_WORDS);
    if (!space)
        return false;
    struct queue_sample *record = (struct queue_sample *)(space + 1);
    record->position = ring_position();
    record->bytes = sample.bytes;
    record->caller = call->caller;
    record->pc = pc_of_site(call);
    record->run = run_for_block(call->context);
    record->is_estimate = sample.is_estimate;
    record->is_evacuated = call->has_gvl && is_evacuating();
    if (!malloc_config.is_coarse)
        find_candidates(call, address, record->candidates);
    state.sampled_blocks = call->queue->sampled;
    queue_count_sample(call->queue, address, 1);
    commit(space, QUEUE_SAMPLE, address);
    return true;
}

void malloc_record_sampled_free(uint64_t address)
{
    struct queue *queue = open_queue();
    if (!queue || !address || !*queue_sampled(queue, address))
        return;
    uint64_t *space = reserve_record(queue, 2);
    if (!space) {
        count_dropped_call(queue);
        return;
    }
    space[1] = ring_position();
    commit(space, QUEUE_SAMPLE_FREE, address);
}
