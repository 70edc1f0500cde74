/* Lists the visible Ruby processes, and changes nothing in them. */
#pragma once

#include "memattach/base/vec.h"

#include <stdbool.h>
#include <stdint.h>

enum patch_state {
    PATCH_UNKNOWN, /* we lack permission to read it */
    PATCH_NONE,
    PATCH_PROFILED,
    PATCH_LEFT_OVER, /* by a dead profiler, or inherited by fork */
};

/* The texts are untrusted. */
struct listed_process {
    int pid, parent, profiler;
    unsigned user;
    uint64_t rss_bytes;
    enum patch_state state;
    char version[16]; /* empty if unknown */
    char command[256];
};

struct listing VEC(struct listed_process);

MUST_CHECK struct error *listing_take(struct listing *listing, bool with_secrets);
