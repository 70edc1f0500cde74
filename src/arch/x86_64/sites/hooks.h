/* What the finders tell the writer of stubs. */
#pragma once

#include "../code/detour.h"
#include "memattach/arch/sites.h"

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

struct hook_sites {
    struct addresses slow_paths;
    struct instructions slow_calls; /* calls and tail jumps to those; each returns an object */
    struct guards guards;
    struct VEC(struct hook) hooks;
    uint8_t page_freelist, page_free_slots; /* offsets in a struct heap_page */
    bool sees_threads_end;
};

/* Whether a call of a slow path gets a new displacement, or else meets a hook at its entry. */
bool redirects_call(const struct hook_sites *sites, const struct x86_instruction *call);
