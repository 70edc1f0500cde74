/* Shared by the files of this agent. It runs inside Ruby's allocator and sweeper, so it must not
 * allocate, take a lock, raise, make a system call or touch a vector register. */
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
    uint64_t thread;
    __asm__("mov %%fs:0, %0" : "=r"(thread));
    return thread;
}

/* lanes.c */

/* Records the start of a GC if there was one, and tells whether so. */
bool note_gc(struct lane *lane, struct ring_header *ring);
/* True if the event has nowhere to go, and is counted as dropped where that applies. A forked
 * child, or a process whose profiler has died, gets no further than this. */
bool is_shut_out(struct lane *lane, struct ring_header *ring);

INLINE bool runs_one_ractor(void)
{
    return !config.at.single_ractor || WORD(config.at.single_ractor);
}

INLINE uint64_t *last_free_near(uint64_t object)
{
    return &state.regions[(object >> 16) % STATE_REGIONS].position;
}

INLINE uint32_t gc_count(void)
{
    return AT(uint32_t, config.at.gc_count);
}

/* The cache of what the reader has been told. */

/* Reasons why an entry needs more than the fast hook does. */
enum mark {
    MARK_PASS = 1,      /* the frame is no site, or is left out of stacks */
    MARK_CODE = 2,      /* the objects are classes or iseqs */
    MARK_ANONYMOUS = 4, /* the class may get a name yet, */
    MARK_NESTED = 8,    /* or the module around it may */
    MARK_NAME = MARK_ANONYMOUS | MARK_NESTED,
    MARK_NEW = 16, /* the site has not had its first stacks */
};

/* The tag is a class, with a site's type and slot size above it; a frame has ones there. */
struct key {
    uint64_t pc, iseq, tag;
};

/* A key may be at this place, or at the other one in the same cache line. */
INLINE uint64_t place_of(const struct lane *lane, struct key key)
{
    /* Only the product's highest bits depend on all of the key. */
    uint64_t hash = __builtin_bswap64((key.pc + key.tag) * HASH_FACTOR);
    return (hash & lane->cache_mask) / CACHE_ENTRY_BYTES;
}

/* Never true of an entry with marks. */
INLINE bool has_plain_key(const struct cache_entry *entry, struct key key)
{
    return !((entry->pc ^ key.pc) | (entry->iseq ^ key.iseq) | (entry->tag ^ key.tag));
}

/* Null if the cache does not have the key, or has it with marks. */
INLINE struct cache_entry *find_plain(const struct lane *lane, struct key key)
{
    uint64_t id = place_of(lane, key);
    if (has_plain_key(&lane->cache[id], key))
        return &lane->cache[id];
    return has_plain_key(&lane->cache[id ^ 1], key) ? &lane->cache[id ^ 1] : NULL;
}

INLINE void set_marks(struct cache_entry *entry, uint32_t marks)
{
    entry->marks = (uint8_t)marks;
    entry->iseq = (entry->iseq & ~UINT64_C(1)) | (marks != 0);
}

INLINE uint64_t slot_size(uint64_t object)
{
    return AT(uint16_t, WORD(object & ~(uint64_t)HEAP_PAGE_MASK));
}

INLINE uint64_t tag_of(uint64_t object, bool slots_vary)
{
    /* An imemo has a kind where other objects have a class. */
    uint64_t flags = WORD(object), tag = WORD(object + OBJECT_CLASS);
    uint64_t kind = flags & IMEMO_KIND_MASK;
    __asm__("cmp %2, %k3; cmove %1, %0" /* a branch here would be mispredicted often */
            : "+r"(tag)
            : "r"(kind), "i"(TYPE_IMEMO), "r"(flags & TYPE_MASK)
            : "cc");
    tag |= flags << TAG_TYPE_SHIFT;
    return slots_vary ? tag | slot_size(object) << TAG_SLOT_SHIFT : tag;
}

/* Frames. */

INLINE uint64_t current_context(bool thread_local)
{
    uint64_t context;
    if (!thread_local)
        return WORD(config.at.context);
    __asm__ volatile("mov %%fs:(%1), %0" : "=r"(context) : "r"(config.at.context));
    return context;
}

/* Older frames are at higher addresses, up to this. */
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

/* definitions.c */

/* One allocation's way through the slow part of the agent. */
struct visit {
    struct lane *lane;
    struct ring_header *ring;
    uint64_t context;
    bool exclusive;
};

/* Both tell the reader first if the key is new, and give null if the ring has no room for that.
 * `frame` is 0 for the site of an object that no Ruby code made. */
struct cache_entry *find_site(const struct visit *visit, struct key key, uint64_t frame);
struct cache_entry *find_frame(const struct visit *visit, struct key key, uint64_t frame,
                               uint64_t method);
/* Must come before a lane gets room, at first and after a loss. */
void ready_cache(struct lane *lane);

/* staleness.c: an address that held a class or iseq may come to hold another */

void note_entry(const struct cache_entry *entry);
/* For an object that is new at its address. */
void forget_predecessor(uint64_t object);
void forget_everything(void);
/* The same for the cache in ../native. */
void native_forget(uint64_t object);
void native_forget_everything(void);

/* The life of the calling thread, for ../malloc and ../context. Each does nothing unless its probe
 * is attached. */
void note_thread_start(uint64_t stack_address);
void note_allocating_thread(uint64_t context);
void forget_thread(void);
void end_thread_requests(void);

INLINE uint64_t id_of(const struct lane *lane, const struct cache_entry *entry)
{
    return (uint64_t)(entry - lane->cache);
}

/* names.c: all that calls into Ruby */

struct description {
    struct ring_definition definition;
    struct text texts[RING_TEXTS];
    uint32_t marks;
};

/* By its file and line, as a template that is compiled for each request brings new keys for the
 * same few sites. `kind` tells apart those of one line. */
INLINE uint64_t hash_of_site(uint64_t kind, const struct description *description)
{
    struct text file = description->texts[RING_FILE];
    uint64_t hash = kind * HASH_FACTOR + description->definition.line;
    for (uint64_t i = 0; i < file.length; i++)
        hash = hash * 131 + (uint8_t)file.bytes[i];
    return hash * HASH_FACTOR;
}

void describe_site(const struct visit *visit, struct key key, uint64_t frame,
                   struct description *description);
void describe_frame(const struct visit *visit, struct key key, uint64_t frame, uint64_t method,
                    struct description *description);
/* The MARK_NAME bits that a class deserves now. */
uint32_t name_marks(const struct visit *visit, uint64_t class_object);
/* Must end every visit. */
void restore_vectors(struct lane *lane);

/* stacks.c, allocations.c and frees.c: the slow parts of the hooks */

/* False if the frame is left out of stacks. */
bool key_of_frame(uint64_t frame, bool innermost, struct key *key, uint64_t *method);
void plan_next_stack(struct lane *lane);
void sample_stack(const struct visit *visit, struct cache_entry *site, uint64_t object);
/* Makes the reader take the free of this address first. False if the ring has no room. */
bool follow_frees(const struct visit *visit, uint64_t object);
void record_exclusive_allocation(uint64_t object);
void record_sampled_allocation(uint64_t object);
void record_parallel_allocation(uint64_t object, struct lane *lane);
void record_free(uint64_t object);
void record_undone_move(uint64_t object);
