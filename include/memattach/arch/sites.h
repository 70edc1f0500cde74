/* Where Ruby allocates and frees objects, found by the structure of its machine code. */
#pragma once

#include "memattach/os/elf/image.h"
#include "memattach/protocol/journal.h"

enum hook_kind {
    HOOK_ALLOCATION,
    HOOK_SLOW_PATH, /* the allocator's slow path has returned an object */
    HOOK_REFILL,    /* the allocator takes the free slots of a page, which is its "object" */
    HOOK_FREE,
    HOOK_UNDONE_MOVE,  /* a free, where a T_MOVED slot is one that its object has left again */
    HOOK_THREAD_START, /* its "object" is the stack pointer */
    HOOK_THREAD_END,
    HOOK_TRANSIENT, /* a call of rb_transient_heap_alloc, with its object and size */
    HOOK_GC,        /* a GC may have started or ended */
    /* Only in Ruby 1.8.7. */
    HOOK_DEFERRED_FREES,  /* of a list of objects that await their finalizers */
    HOOK_LAST_ALLOCATION, /* the last chance to read the class of the newest object */
    HOOK_KIND_COUNT,
};

/* An instruction that will be patched. ENTRY_BRANCH makes an allocation take the slow path. */
struct patch_site {
    uint64_t address;
    enum entry_kind patch;
    enum hook_kind hook;
};

struct ruby_sites {
    struct VEC(struct patch_site) patches; /* in order of address */
    /* The branches between the allocator's fast and slow paths. No object is half made there. */
    struct addresses guards;
    const char *style; /* "fast path", "forced slow path" or "mixed"; or "refills" */
    /* With HOOK_REFILL, the offsets of `freelist` and `free_slots` in a struct heap_page; else 0.
     */
    uint8_t page_freelist, page_free_slots;
    bool sees_threads_end; /* every thread passes a HOOK_THREAD_END */
    bool hooks_transient_heap;
    struct hook_sites *hooks; /* the port's own description, for stubs_write_hooks() */
};

struct site_options {
    bool force_slow;                 /* hook no fast path */
    bool ractors;                    /* this Ruby can allocate on several threads at once */
    bool skip_frees;                 /* leave out HOOK_FREE, but not HOOK_UNDONE_MOVE */
    bool thread_ends, thread_starts; /* hook these if possible; the second needs the first */
    bool refills;        /* in place of every hook on allocations and frees, if possible */
    bool transient_heap; /* the same */
};

/* The addresses of the variables in Ruby 1.8.7's gc.c whose stores are hooked. */
struct classic_variables {
    uint64_t freelist, deferred_final_list, during_gc;
    uint64_t next_free; /* the offset in a free slot of the link to the next */
};

/* For each of these three, `sites` starts zeroed. */
MUST_CHECK struct error *ruby_find_sites(struct ruby_sites *sites, const struct image *image,
                                         struct site_options options);
/* For Ruby 1.8.7. A port that does not support it returns an error that says so. */
MUST_CHECK struct error *classic_find_sites(struct ruby_sites *sites, const struct image *image,
                                            const struct classic_variables *at);
/* A HOOK_GC soon after each store that sets or clears during_gc, whose byte is at `flags_offset` in
 * the objspace. It leaves alone every instruction that `taken` uses. */
MUST_CHECK struct error *ruby_find_pauses(struct ruby_sites *sites, const struct image *image,
                                          uint64_t flags_offset, const struct ruby_sites *taken);
void ruby_sites_deinit(struct ruby_sites *sites);
