/* Takes a reading of a process's whole memory. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/session/attachment.h"

/* A snapshot that has just been taken. */
struct fresh_snapshot {
    const struct heap *heap;
    const uint32_t *path_of_node;
    struct reading *reading; /* gets its wrapped bytes */
};

struct moment moment_of(const struct attachment *attachment);

/* Adds one to the series, unless the process has gone. `snapshot` may be null. */
MUST_CHECK struct error *memory_take(struct series *series, struct paths *paths,
                                     struct attachment *attachment,
                                     const struct fresh_snapshot *snapshot);
