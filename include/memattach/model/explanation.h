/* What `memattach explain` measured, apart from the heap. */
#pragma once

#include "memattach/model/memory_parts.h"

struct explained_process {
    int pid, parent;
    char command[256]; /* untrusted */
    struct memory_parts memory;
};

struct explanation {
    /* Never empty. The largest by PSS comes first, and the snapshot is of that one. */
    struct VEC(struct explained_process) processes;
    struct memory_parts sum;
    size_t workers_left_out; /* Ruby descendants that --subprocesses would add */
    const char *no_snapshot; /* why one could not be taken, or null */
};

/* What a process shares with others: pages from before a fork, and libraries. */
static inline uint64_t explained_shared_bytes(const struct memory_parts *memory)
{
    return memory->rss_bytes > memory->private_bytes ? memory->rss_bytes - memory->private_bytes
                                                     : 0;
}
