/* Recognises a holder whose path differs from one snapshot to another, by the object itself. */
#pragma once

#include "memattach/analysis/growth.h"

/* The path under which the objects of some path are counted. */
struct alias {
    uint32_t path;
    bool is_part; /* they lie beyond it, where no snapshot has a path */
};

/* By reading: a malloc'ed array by path, or null if every path stands for itself. */
struct aliases {
    struct alias *of[TREND_MOST_READINGS];
};

/* `aliases` starts zeroed, and needs aliases_deinit() also after an error. */
MUST_CHECK struct error *aliases_init(struct aliases *aliases, const struct growth_input *input);
void aliases_deinit(struct aliases *aliases);

static inline struct alias alias_of(const struct aliases *aliases, size_t reading, uint32_t path)
{
    return aliases->of[reading] ? aliases->of[reading][path] : (struct alias){path, false};
}
