/* Samples Ruby's own blocks by their bytes. A block is taken if it has a gap's sampled byte, and
 * stands for that gap. */
#include "../context/agent.h"
#include "agent.h"

#define COARSE_GAP 0x20000
#define GAPS_PER_STACK 16

#define SEARCHED_WORDS 160
#define SEEN_PLACES 64
#define TAG_DISTANCE_LIMIT (UINT64_C(16) << 20)
#define STACK_NEIGHBOURHOOD (UINT64_C(1) << 16)
#define LOWEST_OBJECT 0x100000

static uint32_t mean_gap(void)
{
    return malloc_config.is_coarse ? ring_widen(state.ring, COARSE_GAP)
                                   : sample_gap_after(state.sampled_bytes);
}

/* Starts the next gap, and returns the distance to its sampled byte from that of the last. */
static uint32_t next_gap(struct countdown *countdown, uint32_t gap)
{
    uint32_t place = 1 + random_below(MALLOC_LANE, config.seed, gap), rest = countdown->rest;
    countdown->gap = gap;
    countdown->rest = gap - place;
    return rest + place;
}

/* A block of twice the gap is always due, so it needs no estimate. Thinning leaves that so. Threads
 * may race here, which only moves a sample. */
struct sample take_sample(struct countdown *countdown, uint64_t size)
{
    uint32_t gap = mean_gap();
    struct sample sample = {.size = size, .is_estimate = size < 2 * (uint64_t)gap};
    if (!malloc_config.is_coarse && gap == MOST_GAP)
        gap *= ring_thinning(state.ring, RING_MOST_BYTE_THINNING);
    uint64_t left = __atomic_load_n(&countdown->left, __ATOMIC_RELAXED);
    if (!left)
        left = next_gap(countdown, gap);
    if (sample.is_estimate) {
        for (; left <= size; left += next_gap(countdown, gap))
            sample.bytes += countdown->gap;
        left -= size;
    } else {
        sample.bytes = size;
    }
    __atomic_store_n(&countdown->left, (uint32_t)left, __ATOMIC_RELAXED);
    state.sampled_bytes += size < LARGE_BLOCK_BYTES ? sample.bytes : 0;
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
    return random_below(MALLOC_LANE, config.seed, weight) ? 0 : weight;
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

/* With no branch, as none could be predicted. */
INLINE bool could_be_object(uint64_t word, uint64_t stack_pointer, uint64_t queue)
{
    return !(word & IMMEDIATE_MASK) & (word - LOWEST_OBJECT <= RING_ADDRESS_MASK - LOWEST_OBJECT) &
           (word - stack_pointer + STACK_NEIGHBOURHOOD > 2 * STACK_NEIGHBOURHOOD) &
           (word - (uintptr_t)&state > sizeof(state) + sizeof(malloc_state)) & (word != queue);
}

/* The search ends at the context's innermost tag, up to which the stack is sure to be mapped. It
 * starts below our caller's frame, which has the registers. */
static __attribute__((noinline)) void find_candidates(const struct malloc_call *call,
                                                      uint64_t address, uint64_t *candidates)
{
    uint64_t at = (uintptr_t)__builtin_frame_address(0), start = at, count = 0;
    uint64_t tag = call->has_gvl ? WORD(call->context + CONTEXT_TAG) : 0;
    uint64_t end = tag - at > TAG_DISTANCE_LIMIT ? at : tag;
    uint8_t latest[SEEN_PLACES] = {0}; /* by a hash of a word, the index that it had last */
    end = end < start + SEARCHED_WORDS * 8UL ? end : start + SEARCHED_WORDS * 8UL;
    for (; at < end && count < QUEUE_CANDIDATES; at += 8) {
        uint64_t word = AT(volatile uint64_t, at);
        uint8_t *index = &latest[(word >> 3) % SEEN_PLACES];
        bool is_new = (word != address) & (candidates[*index] != word) &
                      could_be_object(word, start, (uintptr_t)call->queue);
        *index = (uint8_t)select_if_equal(is_new, true, count, *index);
        candidates[count] = select_if_equal(is_new, true, word, 0);
        count += is_new;
    }
}

/* A thread that clears a bit looks at the counts again afterwards, and one that counts a sample
 * sets its bit afterwards. So no sample is ever left without its bit. */
static void set_summary(uint64_t word)
{
    __atomic_fetch_or(&malloc_state.sampled_summary[word / 64], UINT64_C(1) << word % 64,
                      __ATOMIC_SEQ_CST);
}

/* Only if the address has `ended` samples, 0 or 1, and those that share its bit have none. */
static void clear_summary(struct queue *queue, uint64_t address, uint64_t ended)
{
    typedef uint64_t __attribute__((may_alias)) eight_counts;
    uint64_t word = queue_sampled_word(address), bit = UINT64_C(1) << word % 64;
    const eight_counts *counts = (const eight_counts *)queue->sampled + word;
    uint64_t *bits = &malloc_state.sampled_summary[word / 64];
    uint64_t expected = ended << (queue_sampled(queue, address) - queue->sampled) % 8 * 8;
    if (!(__atomic_load_n(bits, __ATOMIC_RELAXED) & bit) ||
        __atomic_load_n(counts, __ATOMIC_RELAXED) != expected)
        return;
    __atomic_fetch_and(bits, ~bit, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(counts, __ATOMIC_SEQ_CST) != expected)
        set_summary(word);
}

static uint64_t *recent_sample_near(uint64_t address)
{
    return &malloc_state.recent_samples[address * HASH_FACTOR >> (64 - RECENT_SAMPLE_BITS)];
}

/* malloc soon gives out a freed address again. Each of those blocks would be recorded at its free,
 * until the reader had subtracted the sample. That cannot happen before this free is recorded. */
static void end_recent_sample(struct queue *queue, uint64_t address)
{
    uint64_t *recent = recent_sample_near(address);
    if (__atomic_load_n(recent, __ATOMIC_RELAXED) != address)
        return;
    __atomic_store_n(recent, 0, __ATOMIC_RELAXED);
    clear_summary(queue, address, 1);
}

static void expect_free(struct queue *queue, uint64_t address, bool is_evacuated)
{
    if (!is_evacuated) /* or the reader may subtract it at once */
        __atomic_store_n(recent_sample_near(address), address, __ATOMIC_RELAXED);
    queue_count_sample(queue, address, 1);
    set_summary(queue_sampled_word(address));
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
    record->is_transient = sample.is_transient;
    if (!malloc_config.is_coarse)
        find_candidates(call, address, record->candidates);
    if (!sample.is_transient)
        expect_free(call->queue, address, record->is_evacuated);
    commit(space, QUEUE_SAMPLE, address);
    return true;
}

void malloc_record_sampled_free(uint64_t address)
{
    struct queue *queue = open_queue();
    if (!queue || !address)
        return;
    if (!*queue_sampled(queue, address)) {
        clear_summary(queue, address, 0);
        return;
    }
    end_recent_sample(queue, address);
    uint64_t *space = reserve_record(queue, 2);
    if (!space) {
        count_dropped_call(queue);
        return;
    }
    space[1] = ring_position();
    commit(space, QUEUE_SAMPLE_FREE, address);
}
