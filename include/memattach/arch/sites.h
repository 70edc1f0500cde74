/* Where Ruby allocates and frees objects, found by the structure of its machine code. */
#pragma once

#include "memattach/arch/x86_64/detour.h"

enum hook_kind {
    HOOK_ALLOCATION,
    HOOK_SLOW_PATH, /* at its entry, in place of the redirection of each call */
    HOOK_FREE,
    HOOK_UNDONE_MOVE,  /* a free, where a T_MOVED slot is one that its object has left again */
    HOOK_THREAD_START, /* its "object" is the stack pointer */
    HOOK_THREAD_END,
    /* Only in Ruby 1.8.7. */
    HOOK_DEFERRED_FREES,  /* of a list of objects that await their finalizers */
    HOOK_GC,              /* it starts or ends */
    HOOK_LAST_ALLOCATION, /* the last chance to read the class of the newest object */
};

struct hook {
    enum hook_kind kind;
    enum x86_register object;
    struct detour detour;
};

/* The branch between the allocator's fast and slow paths. */
struct guard {
    struct x86_instruction branch;
    bool slow_if_taken;
    bool forced; /* its fast path has no hook, so it has to take the slow one */
};

struct guards VEC(struct guard);

struct ruby_sites {
    struct addresses slow_paths;
    struct instructions slow_calls; /* calls and tail jumps to those; each returns an object */
    struct guards guards;
    struct VEC(struct hook) hooks;
    bool sees_threads_end; /* every thread passes a HOOK_THREAD_END */
};

struct site_options {
    bool force_slow;                 /* hook no fast path */
    bool ractors;                    /* this Ruby can allocate on several threads at once */
    bool thread_ends, thread_starts; /* hook these if possible; the second needs the first */
};

/* The addresses of the variables in Ruby 1.8.7's gc.c whose stores are hooked. */
struct classic_variables {
    uint64_t freelist, deferred_final_list, during_gc;
    uint64_t next_free; /* the offset in a free slot of the link to the next */
};

/* `sites` starts zeroed. */
MUST_CHECK struct error *ruby_find_sites(struct ruby_sites *sites, const struct image *image,
                                         struct site_options options);
/* The same for Ruby 1.8.7, which gets only hooks. */
MUST_CHECK struct error *classic_find_sites(struct ruby_sites *sites, const struct image *image,
                                            const struct classic_variables *at);
void ruby_sites_deinit(struct ruby_sites *sites);
/* Adds the cause and the remedy to an error of ruby_find_sites(). `file` is the image's, or -1. */
MUST_CHECK struct error *ruby_explain_refusal(struct error *symptom, const struct image *image,
                                              int file);

/* Whether a call of a slow path gets a new displacement, or else meets a hook at its entry. */
bool ruby_redirects_call(const struct ruby_sites *sites, const struct x86_instruction *call);

/* "fast path", "forced slow path" or "mixed". */
const char *ruby_hook_style(const struct ruby_sites *sites);
