/* Empties the cache entries that name a class or iseq once its address holds another.
 *
 * That is so rare that searching for them costs less than having each allocation check. An entry in
 * another Ractor's lane may be emptied at any moment: its owner then only names it again. */
#include "../objects/agent.h"

#define EACH_PRINT UINT64_C(0x0001000100010001)
#define SLICE_ENTRIES 32

static uint64_t hash_of(uint64_t object)
{
    return (object >> 3) % STATE_WATCHED_BITS;
}

static uint16_t print_of(uint64_t iseq)
{
    return (uint16_t)(hash_of(iseq) % STATE_ISEQ_FINGERPRINTS);
}

static void set_bit(uint64_t *word, uint64_t number)
{
    uint64_t bit = UINT64_C(1) << number % 64;
    if (!(__atomic_load_n(word, __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
}

/* Clears these bits, and gives those that were set. */
static uint64_t take_bits(uint64_t *word, uint64_t bits)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED) & bits
               ? __atomic_fetch_and(word, ~bits, __ATOMIC_SEQ_CST) & bits
               : 0;
}

void note_entry(const struct cache_entry *entry)
{
    uint64_t index = (uint64_t)(entry - state.caches), class_hash = hash_of(entry->tag);
    uint16_t print = state.iseq_fingerprints[index] = print_of(entry->iseq);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    set_bit(&state.iseq_slices[print], index / SLICE_ENTRIES);
    set_bit(&state.known_classes[class_hash / 64], class_hash);
}

static uint64_t entries_in(const struct lane *lane)
{
    return lane->cache ? lane->cache_mask / CACHE_ENTRY_BYTES + 1 : 0;
}

static void forget_in_slice(uint64_t slice, uint16_t print)
{
    typedef uint64_t __attribute__((may_alias)) four_prints;
    for (uint64_t at = slice * SLICE_ENTRIES; at < (slice + 1) * SLICE_ENTRIES; at += 4) {
        uint64_t differences = *(four_prints *)&state.iseq_fingerprints[at] ^ print * EACH_PRINT;
        bool has_zero = (differences - EACH_PRINT) & ~differences & EACH_PRINT << 15;
        for (uint64_t i = at; UNLIKELY(has_zero) && i < at + 4; i++)
            if (state.iseq_fingerprints[i] == print)
                state.caches[i].pc = 0;
    }
}

static void forget_iseq(uint16_t print)
{
    uint64_t slices = take_bits(&state.iseq_slices[print], UINT64_MAX);
    for (const struct lane *lane = state.lanes; slices && lane < FREE_LANE; lane++) {
        uint64_t count = entries_in(lane) / SLICE_ENTRIES;
        uint64_t first = count ? (uint64_t)(lane->cache - state.caches) / SLICE_ENTRIES : 0;
        for (uint64_t rest = count ? slices : 0; rest; rest &= rest - 1)
            for (uint64_t at = ((uint64_t)__builtin_ctzl(rest) - first) % 64; at < count; at += 64)
                forget_in_slice(first + at, print);
    }
}

static void forget_class(uint64_t hash)
{
    if (!take_bits(&state.known_classes[hash / 64], UINT64_C(1) << hash % 64))
        return;
    for (const struct lane *lane = state.lanes; lane < FREE_LANE; lane++)
        for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
            if (hash_of(lane->cache[i].tag) == hash)
                lane->cache[i].pc = 0;
}

void forget_predecessor(uint64_t object)
{
    uint64_t flags = WORD(object), type = flags & TYPE_MASK;
    bool is_iseq = (flags & IMEMO_MASK) == IMEMO_ISEQ;
    if (!is_iseq && type != TYPE_CLASS && type != TYPE_MODULE)
        return;
    native_forget(object);
    if (is_iseq)
        forget_iseq(print_of(object));
    else
        forget_class(hash_of(object));
}

void forget_everything(void)
{
    native_forget_everything();
    for (const struct lane *lane = state.lanes; lane < FREE_LANE; lane++)
        for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
            lane->cache[i].pc = 0;
}
