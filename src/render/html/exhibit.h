/* The objects of a snapshot that its page has room for: the largest of each holder, class and
 * site, the largest of what those refer to, and the way to them from the roots. */
#pragma once

#include "document.h"

#include "memattach/analysis/inventory.h"

#define GROUP_MOST_MEMBERS 25

struct weighed {
    uint32_t node;
    uint64_t bytes;
};

/* Keeps the heaviest of what it is offered, in order. Starts with `room` set, and the rest zero. */
struct shortlist {
    size_t room, count;
    uint64_t offered;
    struct weighed items[GROUP_MOST_MEMBERS];
};

/* Set `heap` and `inventory`, and zero the rest. The arrays are by node. */
struct exhibit {
    const struct heap *heap;
    struct inventory *inventory;

    uint32_t *path_of;
    uint32_t *holder; /* the one before it on its path, or HEAP_NONE */
    uint32_t *referrers, *retained_objects;
    uint64_t *retained_bytes;
    uint32_t *place; /* in `chosen`, or HEAP_NONE */
    struct VEC(uint32_t) chosen;
};

MUST_CHECK struct error *exhibit_init(struct exhibit *exhibit);
void exhibit_deinit(struct exhibit *exhibit);

void shortlist_offer(struct shortlist *list, const struct exhibit *exhibit, uint32_t node);
/* Chooses the members and the way to them, and then at most `budget` objects below them. */
MUST_CHECK struct error *exhibit_choose(struct exhibit *exhibit, const struct shortlist *members,
                                        size_t budget);
/* The chosen objects with their references, and the texts that these index. */
json_t *exhibit_to_json(const struct exhibit *exhibit);

/* A reference to an object's class says nothing new, unless it is what holds that class. */
static inline bool exhibit_shows_edge(const struct exhibit *exhibit, uint32_t from,
                                      const struct heap_edge *edge)
{
    return edge->label != HEAP_CLASS_LABEL || exhibit->holder[edge->to] == from;
}
