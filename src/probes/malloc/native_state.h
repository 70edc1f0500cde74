#pragma once

#include "memattach/malloc/callers.h"
#include "memattach/malloc/helpers.h"
#include "memattach/tally/blocks.h"
#include "native.h"

struct native_plan {
    struct allocator allocator;
    struct helper_calls helper_calls;
    struct VEC(uint64_t) searched; /* the libraries that those are from, by their start */
    bool knows_threads;
};

struct native_reading {
    struct queue *queue;
    struct block_tally *tally;
    struct callers callers;
    size_t rules;
    uint64_t library_bytes;
    struct block_facts interval_start;
    struct memory_parts memory;
};

struct native_config *native_config_of(const struct plan *plan);
