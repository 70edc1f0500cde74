/* Samples of the stacks that add to chosen Strings, Arrays and Hashes, or that call mmap. Nothing
 * is allocated when an old buffer grows within its capacity, so no other probe has that line. */
#pragma once

#include "memattach/protocol/appends.h"
#include "memattach/session/probe.h"

extern const struct probe_ops appends_probe;

struct append_target {
    uint64_t address; /* of an object, or APPEND_ANY_MAPPING */
    uint32_t tag;     /* the caller's own */
};

/* Replaces the targets, of which the most important come first. Each gives a few samples and then
 * no more. Without the probe, these two do nothing. */
void appends_watch(struct attachment *attachment, const struct append_target *targets,
                   size_t count);
/* False once there is no new sample. The record is untrusted, apart from its count. */
bool appends_next(struct attachment *attachment, uint32_t *tag, struct append_record *record);
