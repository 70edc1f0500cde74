/* Decides which paths are holders, which holder every other path counts towards, and the trend of
 * each holder.
 */
#pragma once

#include "identity.h"

struct place {
    uint32_t owner;     /* the path of its holder, or of an ancestor on the way there */
    uint32_t newcomers; /* its children that the first reading lacks */
    uint32_t holder;    /* index in the result's holders plus 1; 0 for none */
    enum trend trend;
    bool is_link; /* one of the first few of a linked list that grows */
};

struct holding {
    const struct growth_input *input;
    const struct step *steps;
    size_t last, path_count;
    struct place *places;
    struct aliases aliases;
    struct path_total *sums; /* a row of readings for each path */
};

/* `holding` starts zeroed, and needs holding_deinit() also after an error. There must be a path. */
MUST_CHECK struct error *holding_init(struct holding *holding, const struct growth_input *input);
void holding_deinit(struct holding *holding);

/* A path's totals at each reading. Those of a holder include all that counts towards it. */
static inline struct path_total *sums_of(const struct holding *holding, size_t path)
{
    return &holding->sums[path * (holding->last + 1)];
}

/* The place of the holder that a path of one reading counts towards. */
static inline const struct place *holder_place(const struct holding *holding, size_t reading,
                                               uint32_t path)
{
    return &holding->places[holding->places[alias_of(&holding->aliases, reading, path).path].owner];
}
