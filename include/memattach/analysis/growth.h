/* What changed over some snapshots, by holder. A holder is the last object on a path that stays in
 * place while what is below it multiplies or swells. Each object counts towards exactly one. A
 * holder whose path has changed between the snapshots is still one, under its latest path. */
#pragma once

#include "memattach/analysis/sharing.h"
#include "memattach/analysis/trend.h"

/* The objects of one class, or of one class and site, in each snapshot. */
struct growth_part {
    const char *class_name, *file;
    uint32_t line;
    uint64_t objects[TREND_MOST_READINGS], bytes[TREND_MOST_READINGS];
};

/* What grew most comes first. */
struct growth_parts VEC(struct growth_part);

struct growth_holder {
    uint32_t path;
    enum trend trend;
    struct path_total totals[TREND_MOST_READINGS]; /* `ends` and `length` are the holder's own */
    struct growth_parts classes, sites;
    /* At the last reading. The facts point into its census. */
    struct sharers sharers;
    struct holder_facts facts;
};

struct growth_input {
    const struct paths *paths;
    const struct census *censuses[TREND_MOST_READINGS];
    struct trend_clock clock;
    /* The clock has only its count, so whatever ends larger than it began counts as growing. */
    bool timeless;
};

struct growth {
    /* The holders that changed or took in new objects. What grew most comes first. */
    struct VEC(struct growth_holder) holders;
    struct growth_parts classes;
    /* The bytes of all holders that grew too little to be judged one by one. */
    double slight_bytes[TREND_MOST_READINGS];
    /* The bytes of holders that appeared or vanished, as one does when a shorter path turns up. */
    double shifting_bytes[TREND_MOST_READINGS];
};

/* `growth` starts zeroed, and needs growth_deinit() also after an error. */
MUST_CHECK struct error *growth_init(struct growth *growth, const struct growth_input *input);
void growth_deinit(struct growth *growth);

static inline int64_t growth_of(uint64_t before, uint64_t after)
{
    return (int64_t)after - (int64_t)before;
}

/* All that a holder has, as one part. */
static inline struct growth_part growth_whole(const struct growth_holder *holder)
{
    struct growth_part whole = {0};
    for (size_t i = 0; i < TREND_MOST_READINGS; i++) {
        whole.objects[i] = holder->totals[i].objects;
        whole.bytes[i] = holder->totals[i].bytes;
    }
    return whole;
}
