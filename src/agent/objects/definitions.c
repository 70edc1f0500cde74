/* The cache of sites and frames. Their names are copied now, while they are sure to exist: code
 * from eval or a template is often freed moments later. */
#include "agent.h"

static struct cache_entry *cache_of(const struct lane *lane)
{
    return lane == MAIN_LANE ? gate.main_cache : gate.spare_caches[lane - gate.lanes - 1];
}

uint64_t id_of(const struct lane *lane, const struct cache_entry *entry)
{
    return (uint64_t)(entry - cache_of(lane));
}

/* The entry with this key, or else the one to replace. */
static struct cache_entry *entry_for(struct lane *lane, struct key key)
{
    uint64_t id = place_of(key, lane == MAIN_LANE ? RING_ID_LIMIT : GATE_SPARE_CACHE);
    struct cache_entry *first = &cache_of(lane)[id], *second = &cache_of(lane)[id ^ 1];
    if (has_key(first, key) || !first->pc)
        return first;
    if (has_key(second, key) || !second->pc)
        return second;
    return random_gap(lane, 1024) & 1 ? first : second;
}

static bool is_current(const struct lane *lane, const struct cache_entry *entry, struct key key)
{
    return has_key(entry, key) && (uint16_t)entry->stamp == stamp_of(lane, key);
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
    publish(visit->lane, visit->lane->position + (1 + count) * 8);
    return true;
}

/* An entry is made only once its names are in the ring, or one drop would leave it nameless. */
static struct cache_entry *define(const struct visit *visit, struct cache_entry *entry,
                                  struct key key, struct description *description)
{
    description->definition.id = (uint16_t)id_of(visit->lane, entry);
    if (!(description->marks & MARK_PASS) && !put_definition(visit, description))
        return NULL;
    *entry = (struct cache_entry){key.pc, key.iseq, key.tag,
                                  stamp_of(visit->lane, key) | description->marks, 0};
    return entry;
}

struct cache_entry *find_site(const struct visit *visit, struct key key, uint64_t frame)
{
    struct cache_entry *entry = entry_for(visit->lane, key);
    uint32_t marks = entry->stamp & MARK_NAME;
    if (is_current(visit->lane, entry, key) &&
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
    if (is_current(visit->lane, entry, key))
        return entry;
    struct description description;
    describe_frame(visit, key, frame, method, &description);
    return define(visit, entry, key, &description);
}
