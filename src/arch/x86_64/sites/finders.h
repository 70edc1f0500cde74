/* The parts of arch/sites.h. */
#pragma once

#include "hooks.h"

/* A function that calls the allocator's slow path, and so has its fast path inlined. */
struct caller {
    const struct image *image;
    struct flow flow;
    bool *is_slow_call, *is_guard; /* by node; a guard's node is its branch */
    bool *ends_allocation;         /* either of those */
    int scratch;                   /* how many spare registers a hook must have */
};

/* Whether an instruction completes a new object's header: its flags and class. */
struct header {
    bool is_completed;
    enum x86_register given;  /* the register with the object before that instruction */
    uint32_t last;            /* the node after which the object is ready, */
    enum x86_register object; /* in this register */
};

/* The hook whose jump replaces the instruction at `address`, or null. */
const struct hook *hook_replacing(const struct hook_sites *sites, uint64_t address);

MUST_CHECK struct error *find_header(const struct caller *caller, uint32_t node,
                                     struct header *header);
MUST_CHECK struct error *find_thread_sites(struct hook_sites *sites, const struct image *image,
                                           struct site_options options);
MUST_CHECK struct error *find_transient_heap(struct ruby_sites *sites, const struct image *image);
MUST_CHECK struct error *find_slow_paths(struct hook_sites *sites, const struct image *image);
MUST_CHECK struct error *find_guards(struct hook_sites *sites, const struct image *image,
                                     struct site_options options);
/* Adds no hook, and clears `hooked`, unless every allocation behind the guard gets exactly one. */
MUST_CHECK struct error *hook_fast_path(struct hook_sites *sites, const struct caller *caller,
                                        uint32_t fast_edge, uint32_t slow_edge, bool *hooked);
MUST_CHECK struct error *find_frees(struct hook_sites *sites, const struct image *image);
/* After find_slow_paths() and find_frees(). If it finds any, they replace all other hooks. */
MUST_CHECK struct error *find_refills(struct hook_sites *sites, const struct image *image);
MUST_CHECK struct error *find_classic_sites(struct hook_sites *sites, const struct image *image,
                                            const struct classic_variables *at);
MUST_CHECK struct error *find_pauses(struct hook_sites *sites, const struct image *image,
                                     uint64_t flags_offset, const struct hook_sites *taken);
