/* The cache of sites and frames. Their names are copied now, while they are sure to exist: code
 * from eval or a template is often freed moments later. */
#include "agent.h"

/* A small cache stays in the CPU's own, so it starts small and doubles when it misses too often. */
#define FIRST_CACHE 512
#define EVICTIONS_JUDGED 64
#define BYTES_FOR_AN_EVICTION 4096 /* of records; any fewer is too often */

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

static void note_eviction(struct lane *lane)
{
    if (++lane->evictions < EVICTIONS_JUDGED)
        return;
    uint32_t largest = (lane == MAIN_LANE ? RING_ID_LIMIT : GATE_SPARE_CACHE) * CACHE_ENTRY_BYTES;
    if (position_of(lane) - lane->evictions_since < EVICTIONS_JUDGED * BYTES_FOR_AN_EVICTION)
        lane->cache_mask = (lane->cache_mask * 2 + CACHE_ENTRY_BYTES) % largest;
    lane->evictions = 0;
    lane->evictions_since = position_of(lane);
}

/* The entry with this key, or else the one to replace. */
static struct cache_entry *entry_for(struct lane *lane, struct key key)
{
    uint64_t id = place_of(lane, key);
    struct cache_entry *first = &lane->cache[id], *second = &lane->cache[id ^ 1];
    if (has_key(first, key) || !first->pc)
        return first;
    if (has_key(second, key) || !second->pc)
        return second;
    note_eviction(lane);
    return random_gap(lane, 1024) & 1 ? first : second;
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

static char *append(char *to, struct text text)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(text.bytes), "+c"(text.length) : : "memory");
    return to;
}

static bool put_definition(const struct visit *visit, struct description *description)
{
    uint64_t size = sizeof(description->definition);
    for (size_t i = 0; i < RING_TEXTS; i++) {
        description->definition.lengths[i] = (uint16_t)description->texts[i].length;
        size += description->texts[i].length;
    }
    uint64_t count = (size + 7) / 8, *words = reserve(visit->lane, visit->ring, 1 + count);
    if (!words)
        return false;
    words[0] = RING_DEFINE | count << RING_PAYLOAD_SHIFT;
    struct ring_definition *definition = (struct ring_definition *)(words + 1);
    *definition = description->definition;
    char *end = (char *)(definition + 1);
    for (size_t i = 0; i < RING_TEXTS; i++)
        if (description->texts[i].length)
            end = append(end, description->texts[i]);
    publish(visit->lane, words + 1 + count);
    return true;
}

/* An entry is made only once its names are in the ring, or one drop would leave it nameless. */
static struct cache_entry *define(const struct visit *visit, struct cache_entry *entry,
                                  struct key key, struct description *description)
{
    description->definition.id = (uint16_t)id_of(visit->lane, entry);
    if (!(description->marks & MARK_PASS) && !put_definition(visit, description))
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
