/* The cache of sites and frames. Their names are copied now, while they are sure to exist: code
 * from eval or a template is often freed moments later. */
#include "sites.h"

/* A small cache stays in the CPU's own, so it starts small. It doubles if MISSES_JUDGED capacity
 * misses come with fewer than BYTES_FOR_A_MISS of records for each. */
#define FIRST_CACHE 512
#define MISSES_JUDGED 32
#define BYTES_FOR_A_MISS 0x2000

void open_cache(struct lane *lane, struct cache_entry *entries, uint16_t *iseq_fingerprints,
                uint16_t capacity)
{
    lane->iseq_fingerprints = iseq_fingerprints;
    lane->cache_capacity = capacity;
    lane->cache_mask = (FIRST_CACHE - 1) * CACHE_ENTRY_BYTES;
    __atomic_store_n(&lane->cache, entries, __ATOMIC_RELEASE); /* malloc's hook takes no lock */
    __atomic_fetch_or(&state.open_caches, UINT64_C(1) << lane_number(lane), __ATOMIC_SEQ_CST);
    plan_next_stack(lane);
}

static struct key key_of(const struct cache_entry *entry)
{
    return (struct key){entry->pc, entry->iseq & ~UINT64_C(1), entry->tag};
}

static bool has_key(const struct cache_entry *entry, struct key key)
{
    return entry->pc == key.pc && entry->tag == key.tag && key_of(entry).iseq == key.iseq;
}

static uint32_t *evicted_slot(struct key key, uint32_t *fingerprint)
{
    uint64_t hash = (key.pc + key.tag + key.iseq * 3) * HASH_FACTOR;
    *fingerprint = (uint32_t)(hash >> 20);
    return &state.evicted_keys[hash >> (64 - STATE_EVICTED_BITS)];
}

/* Code that is compiled and thrown away misses too, but a larger cache helps only the keys that
 * come back after their eviction. */
static void note_eviction(struct lane *lane, struct key key, const struct cache_entry *evicted)
{
    uint32_t fingerprint, *slot = evicted_slot(key, &fingerprint);
    lane->capacity_misses += *slot == fingerprint;
    slot = evicted_slot(key_of(evicted), &fingerprint);
    *slot = fingerprint;
    if (lane->capacity_misses < MISSES_JUDGED)
        return;
    if (position_of(lane) - lane->misses_since < MISSES_JUDGED * BYTES_FOR_A_MISS)
        lane->cache_mask = (lane->cache_mask * 2 + CACHE_ENTRY_BYTES) %
                           ((uint32_t)lane->cache_capacity * CACHE_ENTRY_BYTES);
    lane->capacity_misses = 0;
    lane->misses_since = position_of(lane);
}

/* A site that is still new has had fewer allocations than one that is not, so it is the victim 15
 * times in 16. Not always, since the other may be long dead. Between equals, chance decides. */
static struct cache_entry *choose_victim(struct lane *lane, struct cache_entry *first,
                                         struct cache_entry *second)
{
    uint32_t random = random_below(lane, config.seed, 32);
    bool only_one_is_new = (first->marks ^ second->marks) & MARK_NEW;
    if (only_one_is_new && random / 2)
        return first->marks & MARK_NEW ? first : second;
    return random % 2 ? first : second;
}

/* The entry with this key, or else the one to replace. */
static struct cache_entry *entry_for(struct lane *lane, struct key key)
{
    uint64_t id = home_of(lane, key);
    struct cache_entry *first = &lane->cache[id], *second = &lane->cache[id ^ 1];
    /* An entry that differs only in its iseq is from dead code, whose memory this code has now. */
    if (first->pc == key.pc && first->tag == key.tag && !has_key(second, key))
        return first;
    if (second->pc == key.pc && second->tag == key.tag)
        return second;
    if (!first->pc || !second->pc)
        return first->pc ? second : first;
    struct cache_entry *victim = choose_victim(lane, first, second);
    note_eviction(lane, key, victim);
    return victim;
}

static bool is_current(const struct cache_entry *entry, struct key key)
{
    return has_key(entry, key) && !has_expired(entry);
}

/* Until a later GC starts, a major one may be under way, and may yet free what looks old. */
static bool is_major_gc_over(struct lane *lane)
{
    if (!config.at.major_gc_count)
        return false;
    uint16_t major_gcs = AT(uint16_t, config.at.major_gc_count);
    if (major_gcs != lane->major_gcs) {
        lane->major_gcs = major_gcs;
        lane->major_gcs_since = (uint16_t)gc_count();
    }
    return lane->major_gcs_since != (uint16_t)gc_count();
}

/* The entry is empty from before its id changes its meaning until that record is written. So a drop
 * leaves no entry undefined, and malloc's hook can read the cache with no lock. */
static struct cache_entry *define(const struct event *event, struct cache_entry *entry,
                                  struct key key, struct description *description)
{
    __atomic_store_n(&entry->pc, 0, __ATOMIC_RELAXED);
    description->definition.id = (uint16_t)id_of(event->lane, entry);
    if (!event->put_definition(event, key, description))
        return NULL;
    *entry = (struct cache_entry){0, key.iseq, key.tag,
                                  .is_old = description->is_old && is_major_gc_over(event->lane)};
    entry->gc_count = gc_count_for(entry);
    set_marks(entry, description->marks);
    __atomic_store_n(&entry->pc, key.pc, __ATOMIC_RELEASE);
    if (config.sample_rate == 1) /* see has_expired() */
        watch_entry(event->lane, entry);
    return entry;
}

/* Sites are told apart by file, line and tag, as a template that is compiled for each request
 * brings new keys for the same few. */
static bool is_new_site(const struct event *event, uint64_t tag,
                        const struct description *description)
{
    struct text file = description->texts[RING_FILE];
    uint64_t hash = tag * HASH_FACTOR + description->definition.line;
    for (uint64_t i = 0; i < file.length; i++)
        hash = hash * 131 + (uint8_t)file.bytes[i];
    return count_seen(&state.seen_sites, hash * HASH_FACTOR) < event->new_keys;
}

static struct cache_entry *find_key(const struct event *event, struct key key, uint64_t frame)
{
    struct cache_entry *entry = entry_for(event->lane, key);
    uint32_t marks = entry->marks & MARK_NAME;
    if (is_current(entry, key) && (!marks || marks == name_marks(event, class_of_tag(key.tag))))
        return entry;
    struct description description;
    event->describe_site(event, key, frame, &description);
    if (config.stack_rate > 1 && is_new_site(event, key.tag, &description))
        description.marks |= MARK_NEW;
    return define(event, entry, key, &description);
}

struct cache_entry *find_site(const struct event *event, uint64_t tag)
{
    for (uint64_t frame = event->innermost; frame < event->end; frame += config.at.frame_size) {
        if (!runs_ruby_code(frame))
            continue;
        struct cache_entry *site =
            find_key(event, key_of_site(frame, event->innermost, tag), frame);
        if (!site || !(site->marks & MARK_SKIP))
            return site;
    }
    return find_key(event, (struct key){.pc = PC_IS_INNERMOST, .tag = tag}, 0);
}

struct cache_entry *find_frame(const struct event *event, struct key key, uint64_t frame,
                               uint64_t method)
{
    struct cache_entry *entry = entry_for(event->lane, key);
    if (is_current(entry, key))
        return entry;
    struct description description;
    describe_frame(event, key, frame, method, &description);
    return define(event, entry, key, &description);
}
