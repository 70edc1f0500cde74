/* What a snapshot lacks or may have wrong. It is saved in the file, and every report says it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define GAP_KINDS 5

struct heap_gaps {
    /* Of the profile that gave the allocation sites. A rate of 0 means 1. */
    uint64_t dropped, sample_rate;
    /* Objects for which the VM or an extension crashed when asked for their size, their references
     * or the names of those. */
    uint64_t unsized, unread, unlabelled;
};

struct gap_warning {
    const char *code;
    char message[320];
};

struct gap_warnings {
    struct gap_warning items[GAP_KINDS];
    size_t count;
};

/* Each message starts with `subject`, such as "the snapshot", and has no final stop. */
struct gap_warnings gaps_describe(const struct heap_gaps *gaps, const char *subject);
