/* The cache of sites and frames. Their names are copied now, while they are sure to exist: code
 * from eval or a template is often freed moments later. */
#include "agent.h"

/* A small cache stays in the CPU's own, so it starts small and doubles when it misses too often. */
#define FIRST_CACHE 512
#define RETURNS_JUDGED 32
#define BYTES_FOR_A_RETURN 0x8000 /* of records; any fewer is too often */

void ready_cache(struct lane *lane)
{
    if (!lane->cache) {
        lane->cache =
            lane == MAIN_LANE ? gate.main_cache : gate.spare_caches[lane - gate.lanes - 1];
        lane->cache_mask = (FIRST_CACHE - 1) * CACHE_ENTRY_BYTES;
    }
    for (size_t i = 0; lane->has_lost && i < GATE_VERSIONS; i++)
        __atomic_fetch_add(&gate.versions[i].number, VERSION_STEP, __ATOMIC_RELAXED);
    lane->has_lost = false;
}

static uint32_t *ghost_of(struct key key, uint32_t *print)
{
    uint64_t hash = (key.pc + key.tag + key.iseq * 3) * HASH_FACTOR;
    *print = (uint32_t)(hash >> 20);
    return &gate.ghosts[hash >> 52];
}

/* Code that is made and thrown away misses too, but more room helps only keys that come back. */
static void note_miss(struct lane *lane, struct key key, const struct cache_entry *evicted)
{
    uint32_t print, *ghost = ghost_of(key, &print);
    lane->returns += *ghost == print;
    ghost = ghost_of((struct key){evicted->pc, evicted->iseq, evicted->tag}, &print);
    *ghost = print;
    if (lane->returns < RETURNS_JUDGED)
        return;
    uint32_t largest = (lane == MAIN_LANE ? RING_ID_LIMIT : GATE_SPARE_CACHE) * CACHE_ENTRY_BYTES;
    if (position_of(lane) - lane->returns_since < RETURNS_JUDGED * BYTES_FOR_A_RETURN)
        lane->cache_mask = (lane->cache_mask * 2 + CACHE_ENTRY_BYTES) % largest;
    lane->returns = 0;
    lane->returns_since = position_of(lane);
}

/* The entry with this key, or else the one to replace. */
static struct cache_entry *entry_for(struct lane *lane, struct key key)
{
    uint64_t id = place_of(lane, key);
    struct cache_entry *first = &lane->cache[id], *second = &lane->cache[id ^ 1];
    if (has_key(first, key))
        return first;
    if (has_key(second, key))
        return second;
    if (!first->pc || !second->pc)
        return first->pc ? second : first;
    /* Mostly the one that has had fewer stacks, and so fewer objects; but that may be long dead. */
    uint32_t luck = random_gap(lane, config.seed, 1024);
    int lead = (uint8_t)first->countdown - (uint8_t)second->countdown;
    struct cache_entry *evicted = (lead && luck & 0x1e ? lead < 0 : luck & 1) ? first : second;
    note_miss(lane, key, evicted);
    return evicted;
}

/* Addresses that share a bit share a version too, so one step of it serves them all. */
static uint64_t *watched_word(uint64_t object, uint64_t *bit)
{
    *bit = UINT64_C(1) << (object >> 3) % 64;
    return &gate.watched[(object >> 3) % GATE_WATCHED_BITS / 64];
}

static void watch(uint64_t object)
{
    uint64_t bit, *word = watched_word(object, &bit);
    if (!(__atomic_load_n(word, __ATOMIC_RELAXED) & bit))
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
}

void retire_names_at(uint64_t object)
{
    uint64_t bit, *word = watched_word(object, &bit);
    if (__atomic_load_n(word, __ATOMIC_RELAXED) & bit) {
        __atomic_fetch_and(word, ~bit, __ATOMIC_SEQ_CST);
        __atomic_fetch_add(version_of(object), VERSION_STEP, __ATOMIC_SEQ_CST);
    }
}

/* Births that are skipped retire nothing, so a sampled entry lasts only until the next GC. */
static uint32_t stamp_of(struct key key)
{
    return versions_of(key) + (config.sample_rate > 1 ? gc_count() * VERSION_STEP : 0);
}

static bool is_current(const struct cache_entry *entry, struct key key)
{
    return has_key(entry, key) && entry->stamp / VERSION_STEP * VERSION_STEP == stamp_of(key);
}

/* An entry is made only once its names are in the ring, or one drop would leave it nameless. */
static struct cache_entry *define(const struct visit *visit, struct cache_entry *entry,
                                  struct key key, struct description *description)
{
    description->definition.id = (uint16_t)id_of(visit->lane, entry);
    if (!(description->marks & MARK_PASS) &&
        !put_definition(visit->lane, visit->ring, &description->definition, description->texts))
        return NULL;
    *entry = (struct cache_entry){key.pc, key.iseq, key.tag, stamp_of(key) | description->marks, 0};
    watch(key.iseq);
    watch(key.tag);
    return entry;
}

struct cache_entry *find_site(const struct visit *visit, struct key key, uint64_t frame)
{
    struct cache_entry *entry = entry_for(visit->lane, key);
    uint32_t marks = entry->stamp & MARK_NAME;
    if (is_current(entry, key) &&
        (!marks || marks == name_marks(visit, key.tag & RING_ADDRESS_MASK)))
        return entry;
    struct description description;
    describe_site(visit, key, frame, &description);
    return define(visit, entry, key, &description);
}

struct cache_entry *find_frame(const struct visit *visit, struct key key, uint64_t frame,
                               uint64_t method)
{
    struct cache_entry *entry = entry_for(visit->lane, key);
    if (is_current(entry, key))
        return entry;
    struct description description;
    describe_frame(visit, key, frame, method, &description);
    return define(visit, entry, key, &description);
}
