/* Empties the cache entries that name a class or iseq once its address holds another.
 *
 * That is so rare that searching for them costs less than having each birth check. An entry in
 * another Ractor's lane may be emptied at any moment: its owner then only names it again. */
#include "agent.h"

#define EACH_PRINT UINT64_C(0x0001000100010001)

static uint64_t hash_of(uint64_t object)
{
    return (object >> 3) % GATE_WATCHED_BITS;
}

static void add_to(uint64_t *set, uint64_t hash)
{
    uint64_t bit = UINT64_C(1) << hash % 64;
    if (!(__atomic_load_n(&set[hash / 64], __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(&set[hash / 64], bit, __ATOMIC_SEQ_CST);
}

static bool take_from(uint64_t *set, uint64_t hash)
{
    uint64_t bit = UINT64_C(1) << hash % 64;
    return __atomic_load_n(&set[hash / 64], __ATOMIC_RELAXED) & bit &&
           __atomic_fetch_and(&set[hash / 64], ~bit, __ATOMIC_SEQ_CST) & bit;
}

void note_entry(const struct cache_entry *entry)
{
    gate.iseq_prints[entry - gate.caches] = (uint16_t)hash_of(entry->iseq);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    add_to(gate.known_iseqs, hash_of(entry->iseq));
    add_to(gate.known_classes, hash_of(entry->tag));
}

static uint64_t entries_in(const struct lane *lane)
{
    return lane->cache ? lane->cache_mask / CACHE_ENTRY_BYTES + 1 : 0;
}

static void forget_iseq(const struct lane *lane, uint64_t hash)
{
    typedef uint64_t __attribute__((may_alias)) four_prints;
    uint64_t wanted = (uint16_t)hash * EACH_PRINT, count = entries_in(lane);
    for (uint64_t at = 0; at < count; at += 4) {
        uint64_t differences =
            *(four_prints *)&gate.iseq_prints[lane->cache - gate.caches + (int64_t)at] ^ wanted;
        bool has_zero = (differences - EACH_PRINT) & ~differences & EACH_PRINT << 15;
        for (uint64_t i = at; UNLIKELY(has_zero) && i < at + 4; i++)
            if (hash_of(lane->cache[i].iseq) == hash)
                lane->cache[i].pc = 0;
    }
}

static void forget_class(const struct lane *lane, uint64_t hash)
{
    for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
        if (hash_of(lane->cache[i].tag) == hash)
            lane->cache[i].pc = 0;
}

/* For an agent that does not follow malloc. */
__attribute__((weak)) void native_forget(uint64_t object)
{
    (void)object;
}

__attribute__((weak)) void native_forget_everything(void)
{
}

void forget_predecessor(uint64_t object)
{
    uint64_t flags = WORD(object), type = flags & TYPE_MASK, hash = hash_of(object);
    bool is_iseq = (flags & IMEMO_MASK) == IMEMO_ISEQ;
    if (!is_iseq && type != TYPE_CLASS && type != TYPE_MODULE)
        return;
    native_forget(object);
    if (take_from(is_iseq ? gate.known_iseqs : gate.known_classes, hash))
        for (const struct lane *lane = gate.lanes; lane < FREE_LANE; lane++)
            (is_iseq ? forget_iseq : forget_class)(lane, hash);
}

void forget_everything(void)
{
    native_forget_everything();
    for (const struct lane *lane = gate.lanes; lane < FREE_LANE; lane++)
        for (uint64_t i = 0, count = entries_in(lane); i < count; i++)
            lane->cache[i].pc = 0;
}
