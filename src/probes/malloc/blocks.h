/* Shared by the files of the malloc probe. */
#pragma once

#include "../objects/objects.h"
#include "memattach/malloc/callers.h"
#include "memattach/malloc/helpers.h"
#include "memattach/protocol/malloc.h"
#include "memattach/tally/blocks.h"

struct blocks {
    struct probe probe;
    bool is_exact;
    struct error *unhooked;  /* why sizes_probe has no hooks, or null */
    uint64_t transient_heap; /* the address of its state, or 0 */
    uint64_t queue_words;
    struct allocator allocator;
    struct helper_calls helper_calls;
    struct addresses searched; /* the libraries that `helper_calls` are from, by their start */
    bool knows_threads;

    struct block_tally *tally;
    struct callers callers;
    size_t published_rules;
    uint64_t library_bytes;  /* of the process, when its mappings were last read */
    uint64_t dropped_before; /* this interval */
    struct memory_parts memory;
};

static inline struct blocks *blocks_of(const struct probe *probe)
{
    return (struct blocks *)probe;
}

static inline struct malloc_config *blocks_config(const struct blocks *blocks)
{
    return &((struct malloc_head *)blocks->probe.head)->config;
}

/* plan.c */

MUST_CHECK struct error *blocks_plan(struct probe *probe);
/* Looks for helpers in the libraries that are new. */
MUST_CHECK struct error *blocks_find_helpers(struct blocks *blocks, const struct maps *maps);

/* threads.c */

MUST_CHECK struct error *blocks_find_threads(struct probe *probe, struct tracee *tracee);
/* In the pause, once the data region is there. */
MUST_CHECK struct error *blocks_enter_threads(const struct blocks *blocks,
                                              const struct tracee *tracee);

/* warnings.c */

MUST_CHECK struct error *blocks_warn(const struct probe *probe, struct profile *profile);
