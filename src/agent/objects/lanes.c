/* The writer's side of ring/layout.h. */
#include "agent.h"

static uint64_t take_block(struct ring_header *ring)
{
    /* The lowest spare block was used last, so few pages are ever touched. */
    for (uint64_t word = 0; word < sizeof(ring->spare) / sizeof(ring->spare[0]); word++) {
        for (uint64_t spare; (spare = __atomic_load_n(&ring->spare[word], __ATOMIC_RELAXED));) {
            uint64_t bit = spare & -spare, block = word * 64 + (uint64_t)__builtin_ctzl(spare);
            if (!(__atomic_fetch_and(&ring->spare[word], ~bit, __ATOMIC_ACQUIRE) & bit))
                continue;
            __atomic_fetch_sub(&ring->spare_blocks, 1, __ATOMIC_RELAXED);
            return block < RING_BLOCKS ? block : 0;
        }
    }
    return 0;
}

static uint64_t record_word(enum ring_record record, uint64_t payload)
{
    return record | payload << RING_PAYLOAD_SHIFT;
}

static uint64_t vm_allocated(void)
{
    uint64_t total = 0;
    for (size_t i = 0; i < RUBY_COUNTER_LIMIT && config.at.counters[i]; i++)
        total += WORD(config.at.counters[i]);
    return total;
}

static bool start_block(struct lane *lane, struct ring_header *ring)
{
    lane->shared = &ring->lanes[lane - gate.lanes];
    uint64_t block = take_block(ring), *words = ring_block(ring, block);
    if (!block)
        return false;
    if (lane->cursor) {
        *lane->cursor = record_word(RING_LINK, block);
        lane->block_position += RING_BLOCK_BYTES;
    } else {
        lane->shared->first_block = block;
    }
    /* A read fault maps the whole block at once, and a write fault only a page. */
    (void)*(volatile uint64_t *)words;
    words[0] = record_word(RING_COUNTER, vm_allocated());
    lane->cursor = words + 1;
    lane->limit = words + RING_BLOCK_WORDS - 1; /* the link always fits */
    __atomic_store_n(&lane->shared->position, position_of(lane), __ATOMIC_RELEASE);
    return true;
}

uint64_t *reserve(struct lane *lane, struct ring_header *ring, uint64_t words)
{
    if ((uintptr_t)lane->cursor + words * 8 <= (uintptr_t)lane->limit || start_block(lane, ring))
        return lane->cursor;
    lane->limit = NULL;
    lane->has_lost = true;
    return NULL;
}

bool is_shut_out(struct lane *lane, struct ring_header *ring)
{
    if (!ring)
        return true;
    if (lane->limit || !lane->shared || __atomic_load_n(&ring->spare_blocks, __ATOMIC_RELAXED) > 0)
        return false;
    lane->shared->dropped++;
    return true;
}

bool put_record(struct lane *lane, struct ring_header *ring, enum ring_record record,
                uint64_t payload)
{
    uint64_t *word = reserve(lane, ring, 1);
    if (word) {
        *word = record_word(record, payload);
        publish(lane, word + 1);
    }
    return word;
}

bool note_gc(struct lane *lane, struct ring_header *ring)
{
    uint32_t count = gc_count();
    if (count == lane->gc_count || !put_record(lane, ring, RING_GC, count))
        return false;
    lane->gc_count = count;
    return true;
}

void count_drop(struct lane *lane, struct ring_header *ring)
{
    __atomic_fetch_add(&ring->lanes[lane - gate.lanes].dropped, 1, __ATOMIC_RELAXED);
}

struct lane *lock_some_lane(void)
{
    uint8_t *hint = lane_hint();
    for (unsigned tried = 0, first = *hint; tried < RING_BIRTH_LANES; tried++) {
        unsigned number = (first + tried) % RING_BIRTH_LANES;
        if (__atomic_exchange_n(&gate.lanes[number].locked, true, __ATOMIC_ACQUIRE))
            continue;
        if (tried)
            *hint = (uint8_t)number;
        return &gate.lanes[number];
    }
    return NULL;
}

uint32_t random_gap(struct lane *lane, uint32_t mean)
{
    /* Uniform within half the mean either way, so that no loop's period can keep step. */
    lane->random += 0x9e3779b97f4a7c15;
    uint64_t bits = (lane->random ^ config.seed ^ (uintptr_t)lane) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 31) * 0x94d049bb133111eb >> 32;
    uint32_t reach = mean / 2;
    return mean - reach + (uint32_t)(bits * (2 * reach + 1) >> 32);
}
