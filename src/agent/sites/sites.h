/* Finds the Ruby site and stack of an object or a malloc block, and tells the reader what their ids
 * mean. This runs inside Ruby's allocator and inside malloc, so it must not allocate, wait, raise,
 * make a system call or touch a vector register. */
#pragma once

#include "../writer.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

extern const struct objects_config config;
extern struct objects_state state;

#define CALL_RUBY(result, function, ...)                                                           \
    ((result(*)(uint64_t, ...))(uintptr_t)config.at.function)(__VA_ARGS__)

/* Its pthread_t, which glibc and musl put at the top of the stack of any thread but the first. */
INLINE uint64_t this_thread(void)
{
    return thread_pointer();
}

INLINE bool runs_one_ractor(void)
{
    return !config.at.single_ractor || WORD(config.at.single_ractor);
}

INLINE uint32_t gc_count(void)
{
    return AT(uint32_t, config.at.gc_count);
}

/* Ruby's frames. */

INLINE uint64_t current_context(bool thread_local)
{
    return thread_local ? thread_local_word(config.at.context) : WORD(config.at.context);
}

/* Older frames are at higher addresses, up to this. The oldest is a dummy. */
INLINE uint64_t frames_end(uint64_t context)
{
    return WORD(context + CONTEXT_STACK) + WORD(context + CONTEXT_STACK_WORDS) * 8;
}

INLINE bool runs_ruby_code(uint64_t frame)
{
    return WORD(frame + FRAME_PC) && WORD(frame + FRAME_ISEQ);
}

/* For a frame that passes runs_ruby_code(), which a block in C with an old pc does too. */
INLINE bool has_iseq(uint64_t frame)
{
    return !(WORD(WORD(frame + FRAME_ENVIRONMENT)) & FRAME_IS_C) &&
           (WORD(WORD(frame + FRAME_ISEQ)) & IMEMO_MASK) == IMEMO_ISEQ;
}

/* A lane's cache of the sites and frames that the reader has been told. */

/* Reasons why a cache entry needs more than the fast hooks do. */
enum mark {
    MARK_SKIP = 1,      /* the frame is no site, or is left out of stacks */
    MARK_CODE = 2,      /* the objects are classes or iseqs */
    MARK_ANONYMOUS = 4, /* the class may get a name yet, */
    MARK_NESTED = 8,    /* or the module around it may */
    MARK_NAME = MARK_ANONYMOUS | MARK_NESTED,
    MARK_NEW = 16,   /* the site has not had its first stacks */
    MARK_ENTRY = 32, /* a job has begun with this site, and the next one may too */
};

/* The tag of an object's site is its class, with its type and slot size above and the lane's phase
 * below; that of a block's is
 * malloc's caller; and that of a frame is its method's owner, with ones above. */
struct key {
    uint64_t pc, iseq, tag;
};

INLINE uint64_t class_of_tag(uint64_t tag)
{
    return tag & RING_ADDRESS_MASK & ~(uint64_t)TAG_PHASE_MASK;
}

INLINE struct key key_of_site(uint64_t frame, uint64_t innermost, uint64_t tag)
{
    return (struct key){WORD(frame + FRAME_PC) | (frame == innermost ? PC_IS_INNERMOST : 0),
                        WORD(frame + FRAME_ISEQ), tag};
}

/* A key may be at this index, or at the other one in the same cache line. */
INLINE uint64_t home_of(const struct lane *lane, struct key key)
{
    /* Only the product's highest bits depend on all of the key. */
    uint64_t hash = __builtin_bswap64((key.pc + key.tag) * HASH_FACTOR);
    return (hash & lane->cache_mask) / CACHE_ENTRY_BYTES;
}

/* Never true of an entry with marks. `pc` is written last, so whoever sees it sees the rest. */
INLINE bool has_unmarked_key(const struct cache_entry *entry, struct key key)
{
    return LIKELY(__atomic_load_n(&entry->pc, __ATOMIC_ACQUIRE) == key.pc) &&
           LIKELY(entry->iseq == key.iseq) && LIKELY(entry->tag == key.tag);
}

INLINE uint16_t gc_count_for(const struct cache_entry *entry)
{
    return AT(uint16_t, entry->is_old ? config.at.major_gc_count : config.at.gc_count);
}

/* Classes and iseqs that sampling skips invalidate nothing. So there an entry ends with any GC that
 * could free them. */
INLINE bool has_expired(const struct cache_entry *entry)
{
    return UNLIKELY(config.sample_rate > 1) && entry->gc_count != gc_count_for(entry);
}

/* Null unless the lane's `cache` has the key with no marks. It calls nothing and writes nothing. */
INLINE struct cache_entry *find_unmarked(const struct lane *lane, struct cache_entry *cache,
                                         struct key key)
{
    uint64_t id = home_of(lane, key);
    if (!has_unmarked_key(&cache[id], key) && !has_unmarked_key(&cache[id ^= 1], key))
        return NULL;
    return has_expired(&cache[id]) ? NULL : &cache[id];
}

INLINE void set_marks(struct cache_entry *entry, uint32_t marks)
{
    entry->marks = (uint8_t)marks;
    entry->iseq = (entry->iseq & ~UINT64_C(1)) | (marks != 0);
}

INLINE uint64_t id_of(const struct lane *lane, const struct cache_entry *entry)
{
    return (uint64_t)(entry - lane->cache);
}

struct description {
    struct ring_definition definition;
    struct text texts[RING_TEXTS];
    uint32_t marks;
    bool is_old; /* what it names is in the old generation, and its names will stay */
};

/* One allocation on the slow path. Its thread has the GVL and the lane, and no GC is running. */
struct event {
    struct lane *lane;
    struct ring_header
        *ring; /* a copy of `state.ring`, which a detach may clear; null for a block */
    uint64_t innermost, end; /* the frames that may be its site; 0 for none */
    bool exclusive;          /* no other Ractor runs */
    /* How many of a site's keys get first stacks, as a line has new keys whenever it is compiled.
     */
    uint32_t new_keys;

    /* What differs between objects and blocks. The last two return false if there is no space. */
    void (*describe_site)(const struct event *event, struct key key, uint64_t frame,
                          struct description *description);
    bool (*put_definition)(const struct event *event, struct key key,
                           struct description *description);
    bool (*put_frame)(const struct event *event, uint64_t id);
};

/* cache.c */

/* `capacity` is a power of two. The cache uses a little of that at first. */
void open_cache(struct lane *lane, struct cache_entry *entries, uint16_t *iseq_fingerprints,
                uint16_t capacity);
/* Both define a new key to the reader first, and return null if there is no space for that. */
struct cache_entry *find_site(const struct event *event, uint64_t tag);
struct cache_entry *find_frame(const struct event *event, struct key key, uint64_t frame,
                               uint64_t method);

/* invalidation.c: an address that held a class or iseq may come to hold another */

void watch_entry(const struct lane *lane, const struct cache_entry *entry);
/* For an object that is new at its address. */
void invalidate_address(uint64_t object);
void invalidate_caches(void);

/* names.c: all that calls into Ruby. `frame` is 0 for a site with no Ruby code. */

/* A site's file and line, or else MARK_SKIP. */
void describe_line(const struct event *event, struct key key, uint64_t frame,
                   struct description *description);
/* The same, and the class, type and slot size that are in the key's tag. */
void describe_object(const struct event *event, struct key key, uint64_t frame,
                     struct description *description);
void describe_frame(const struct event *event, struct key key, uint64_t frame, uint64_t method,
                    struct description *description);
/* The MARK_NAME bits that a class deserves now. */
uint32_t name_marks(const struct event *event, uint64_t class_object);
/* The name of a class or module itself, and of any other value's class. */
struct text name_of_receiver(struct lane *lane, uint64_t value);
/* Must end every event of an object. */
void restore_vectors(struct lane *lane);

/* stacks.c */

void plan_next_stack(struct lane *lane);
/* Both return how many allocations this one's stack stands for, or 0 if it gets none. The second is
 * for an allocation with no cache entry, and needs neither the lane nor the GVL. */
uint32_t stack_weight(struct lane *lane, struct cache_entry *site);
uint32_t random_stack_weight(struct lane *lane);

enum stack_result {
    STACK_WHOLE,
    STACK_CUT,
    STACK_LOST, /* for lack of space */
};

/* Puts the frames before `end`. `innermost_flag` is PC_IS_INNERMOST or 0, for the first one. */
enum stack_result put_frames(const struct event *event, uint64_t end, uint64_t innermost_flag);
