/* The cache of sites and frames. Their names are copied now, while they are sure to exist: code
 * from eval or a template is often freed moments later. */
#include "../objects/agent.h"

/* A small cache stays in the CPU's own, so it starts small and doubles when it misses too often. */
#define FIRST_CACHE 512
#define RETURNS_JUDGED 32
#define BYTES_FOR_A_RETURN 0x2000 /* of records; any fewer is too often */

void ready_cache(struct lane *lane)
{
    if (!lane->cache) {
        uint64_t number = lane_number(lane);
        lane->cache =
            state.caches + (number ? RING_ID_LIMIT + (number - 1) * STATE_SPARE_CACHE : 0);
        lane->cache_mask = (FIRST_CACHE - 1) * CACHE_ENTRY_BYTES;
        plan_next_stack(lane);
    }
    if (lane->has_lost)
        forget_everything();
    lane->has_lost = false;
}

static struct key key_of(const struct cache_entry *entry)
{
    return (struct key){entry->pc, entry->iseq & ~UINT64_C(1), entry->tag};
}

static bool has_key(const struct cache_entry *entry, struct key key)
{
    return entry->pc == key.pc && entry->tag == key.tag && key_of(entry).iseq == key.iseq;
}

static uint32_t *ghost_of(struct key key, uint32_t *print)
{
    uint64_t hash = (key.pc + key.tag + key.iseq * 3) * HASH_FACTOR;
    *print = (uint32_t)(hash >> 20);
    return &state.ghosts[hash >> 52];
}

/* Code that is made and thrown away misses too, but more room helps only keys that come back. */
static void note_miss(struct lane *lane, struct key key, const struct cache_entry *evicted)
{
    uint32_t print, *ghost = ghost_of(key, &print);
    lane->returns += *ghost == print;
    ghost = ghost_of(key_of(evicted), &print);
    *ghost = print;
    if (lane->returns < RETURNS_JUDGED)
        return;
    uint32_t largest = (lane == MAIN_LANE ? RING_ID_LIMIT : STATE_SPARE_CACHE) * CACHE_ENTRY_BYTES;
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
    /* With another iseq, it is from dead code whose memory this code has now. */
    if (first->pc == key.pc && first->tag == key.tag && !has_key(second, key))
        return first;
    if (second->pc == key.pc && second->tag == key.tag)
        return second;
    if (!first->pc || !second->pc)
        return first->pc ? second : first;
    /* Mostly the one that has had fewer objects; but the other may be long dead. */
    uint32_t luck = random_gap(lane, config.seed, 1024);
    int lead = (second->marks & MARK_NEW) - (first->marks & MARK_NEW);
    struct cache_entry *evicted = (lead && luck & 0x1e ? lead < 0 : luck & 1) ? first : second;
    note_miss(lane, key, evicted);
    return evicted;
}

/* Allocations that are skipped make nothing forgotten, so a sampled entry lasts only until the next
 * GC.
 */
static bool is_current(const struct cache_entry *entry, struct key key)
{
    return has_key(entry, key) &&
           (config.sample_rate == 1 || entry->gc_count == (uint16_t)gc_count());
}

/* An entry is made only once its names are in the ring, or one drop would leave it nameless. */
static struct cache_entry *define(const struct visit *visit, struct cache_entry *entry,
                                  struct key key, struct description *description)
{
    description->definition.id = (uint16_t)id_of(visit->lane, entry);
    if (!(description->marks & MARK_PASS) &&
        !put_definition(visit->lane, visit->ring, &description->definition, description->texts))
        return NULL;
    *entry = (struct cache_entry){key.pc, key.iseq, key.tag, .gc_count = (uint16_t)gc_count()};
    set_marks(entry, description->marks);
    note_entry(entry);
    return entry;
}

/* More than once, as a line may have several keys. */
static bool is_new_site(struct key key, const struct description *description)
{
    return count_sighting(&state.named, hash_of_site(key.tag, description)) < MOST_SIGHTINGS;
}

struct cache_entry *find_site(const struct visit *visit, struct key key, uint64_t frame)
{
    struct cache_entry *entry = entry_for(visit->lane, key);
    uint32_t marks = entry->marks & MARK_NAME;
    if (is_current(entry, key) &&
        (!marks || marks == name_marks(visit, key.tag & RING_ADDRESS_MASK)))
        return entry;
    struct description description;
    describe_site(visit, key, frame, &description);
    if (config.stack_rate > 1 && (config.sample_rate > 1 || is_new_site(key, &description)))
        description.marks |= MARK_NEW;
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
