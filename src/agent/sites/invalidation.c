/* Empties the cache entries that name a class or iseq once its address holds another.
 *
 * That is so rare that searching for them costs less than having each allocation check. An entry in
 * another thread's lane may be emptied at any moment: its owner then only defines it again. */
#include "sites.h"

#define EACH_PART UINT64_C(0x0001000100010001)
#define SLICE_ENTRIES 32

#define EACH_OPEN_LANE(lane)                                                                       \
    for (uint64_t open = __atomic_load_n(&state.open_caches, __ATOMIC_ACQUIRE);                    \
         open && ((lane) = &state.lanes[__builtin_ctzl(open)]); open &= open - 1)

_Static_assert(STATE_LANES <= 64, "open_caches");

static uint64_t hash_of(uint64_t object)
{
    return (object >> 3) % STATE_WATCHED_BITS;
}

static uint16_t fingerprint_of(uint64_t iseq)
{
    return (uint16_t)(hash_of(iseq) % STATE_ISEQ_FINGERPRINTS);
}

/* While one Ractor runs, the GVL keeps these two apart. An atomic instruction would then only wait
 * for the definition's stores, most of which miss the CPU's caches. */
static void set_bit(uint64_t *word, uint64_t number)
{
    uint64_t bit = UINT64_C(1) << number % 64;
    if (runs_one_ractor()) {
        *word |= bit;
        return;
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!(__atomic_load_n(word, __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
}

/* Clears these bits, and returns those that were set. Either watch_entry() then sets its bit again,
 * or the search that follows sees its entry. */
static uint64_t take_bits(uint64_t *word, uint64_t bits)
{
    uint64_t taken = __atomic_load_n(word, __ATOMIC_RELAXED) & bits;
    if (!taken)
        return 0;
    if (runs_one_ractor()) {
        *word ^= taken;
        return taken;
    }
    taken = __atomic_fetch_and(word, ~bits, __ATOMIC_SEQ_CST) & bits;
    fence_after_atomic();
    return taken;
}

/* Notes what the entry names, so that a search can skip most of the caches. */
void watch_entry(const struct lane *lane, const struct cache_entry *entry)
{
    uint64_t id = id_of(lane, entry), class_hash = hash_of(entry->tag);
    uint16_t fingerprint = lane->iseq_fingerprints[id] = fingerprint_of(entry->iseq);
    set_bit(&state.iseq_slices[fingerprint], id / SLICE_ENTRIES);
    set_bit(&state.known_classes[class_hash / 64], class_hash);
}

static uint64_t entries_in(const struct lane *lane)
{
    return lane->cache_mask / CACHE_ENTRY_BYTES + 1;
}

/* Whether any of the four 16-bit parts of a word is 0. */
static bool has_zero_part(uint64_t word)
{
    return (word - EACH_PART) & ~word & EACH_PART << 15;
}

static void invalidate_in_slice(const struct lane *lane, uint64_t slice, uint16_t fingerprint)
{
    typedef uint64_t __attribute__((may_alias)) four_fingerprints;
    const uint16_t *fingerprints = lane->iseq_fingerprints;
    for (uint64_t at = slice * SLICE_ENTRIES; at < (slice + 1) * SLICE_ENTRIES; at += 4) {
        uint64_t four = *(const four_fingerprints *)&fingerprints[at];
        bool has_match = has_zero_part(four ^ fingerprint * EACH_PART);
        for (uint64_t i = at; UNLIKELY(has_match) && i < at + 4; i++)
            if (fingerprints[i] == fingerprint)
                lane->cache[i].pc = 0;
    }
}

static void invalidate_iseq(uint16_t fingerprint)
{
    uint64_t slices = take_bits(&state.iseq_slices[fingerprint], UINT64_MAX);
    if (!slices)
        return;
    const struct lane *lane;
    EACH_OPEN_LANE (lane) {
        uint64_t count = entries_in(lane) / SLICE_ENTRIES;
        for (uint64_t rest = slices; rest; rest &= rest - 1)
            for (uint64_t slice = (uint64_t)__builtin_ctzl(rest); slice < count; slice += 64)
                invalidate_in_slice(lane, slice, fingerprint);
    }
}

static void invalidate_class(uint64_t hash)
{
    if (!take_bits(&state.known_classes[hash / 64], UINT64_C(1) << hash % 64))
        return;
    const struct lane *lane;
    EACH_OPEN_LANE (lane)
        for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
            if (hash_of(lane->cache[i].tag) == hash)
                lane->cache[i].pc = 0;
}

void invalidate_address(uint64_t object)
{
    uint64_t flags = WORD(object), type = flags & TYPE_MASK;
    bool is_iseq = (flags & IMEMO_MASK) == IMEMO_ISEQ;
    if (!is_iseq && type != TYPE_CLASS && type != TYPE_MODULE)
        return;
    if (is_iseq)
        invalidate_iseq(fingerprint_of(object));
    else
        invalidate_class(hash_of(object));
}

void invalidate_caches(void)
{
    const struct lane *lane;
    EACH_OPEN_LANE (lane)
        for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
            lane->cache[i].pc = 0;
}
