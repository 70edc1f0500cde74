/* Takes a reading of a process's whole memory. */
#pragma once

#include "memattach/analysis/evidence.h"
#include "memattach/session/attachment.h"
#include "memattach/tally/live_list.h"

/* A snapshot that has just been taken. */
struct fresh_snapshot {
    const struct heap *heap;
    const uint32_t *path_of_node;
    struct reading *reading; /* gets its wrapped bytes */
};

struct moment moment_of(const struct attachment *attachment);

/* These two go around a snapshot, if there is one. The first notes the live blocks in `blocks`,
 * which starts zeroed. The second finds their owners, and adds the reading to the series unless the
 * process has gone. */
void memory_begin(struct series *series, struct attachment *attachment, struct live_list *blocks);
void memory_finish(struct series *series, struct paths *paths, struct attachment *attachment,
                   const struct live_list *blocks, const struct fresh_snapshot *snapshot);
