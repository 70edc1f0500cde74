/* Memory with several owners. Each object counts once, on its path, and this names the others that
 * would keep it alive. */
#pragma once

#include "memattach/analysis/census.h"

#define MOST_SHARERS 3

/* The other holders of a good part of what one holder has, the largest part first. Name them with
 * paths_describe_edge(). */
struct sharers {
    struct sharer {
        uint32_t path;
        const char *label;
        uint64_t bytes; /* an estimate */
    } items[MOST_SHARERS];
    size_t count;
};

/* A holder, as sharing_find() needs it. */
struct shared_holder {
    uint32_t path;
    uint64_t bytes;
    struct sharers *sharers; /* zeroed; null if they are not wanted */
    uint32_t outer;          /* a path whose holder includes this one; 0 for none */
};

/* `holder_of` gives the holder that a path of the census counts towards. */
MUST_CHECK struct error *
sharing_find(const struct census *census, const struct paths *paths,
             struct shared_holder (*holder_of)(void *context, uint32_t path), void *context);
