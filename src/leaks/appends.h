/* Finds the lines that add to the Strings, Arrays and Hashes which have been getting longer. */
#pragma once

#include "memory.h"

/* Watches those of the snapshot, which the series must already have as its last reading. With
 * null, it only watches mmap. */
MUST_CHECK struct error *appends_choose(const struct series *series, const struct paths *paths,
                                        struct attachment *attachment,
                                        const struct fresh_snapshot *snapshot);
/* Adds the new samples to the series. Call it often: the code in a sample may be freed. */
MUST_CHECK struct error *appends_collect(struct series *series, struct paths *paths,
                                         struct attachment *attachment);
