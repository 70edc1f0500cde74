/* The data of the object browser: as many objects of a snapshot as a page can hold. They are the
 * largest of each holder, class and site, the largest of what those refer to, and the objects on
 * their paths from the roots. */
#pragma once

#include "memattach/analysis/inventory.h"

#define GROUP_MOST_MEMBERS 25

/* Of the nodes that it is offered, it keeps those that retain most, in order. */
struct shortlist {
    size_t capacity, count;
    uint64_t offered;
    uint32_t nodes[GROUP_MOST_MEMBERS];
};

struct browser {
    const struct heap *heap;
    const struct inventory *inventory;

    /* By node. */
    uint32_t *holder; /* the node before it on its path, or HEAP_NONE */
    uint32_t *referrers;
    uint32_t *place; /* its index in `chosen`, or HEAP_NONE */

    struct VEC(uint32_t) chosen;
    /* One for each of the inventory's first holders, then its first classes, then its first sites.
     */
    struct shortlist *groups;
    size_t holder_groups, class_groups, site_groups;
};

/* `browser` starts zeroed, and needs browser_deinit() also after an error. */
MUST_CHECK struct error *browser_init(struct browser *browser, const struct inventory *inventory);
void browser_deinit(struct browser *browser);

static inline size_t browser_group_count(const struct browser *browser)
{
    return browser->holder_groups + browser->class_groups + browser->site_groups;
}

/* A reference to an object's class says nothing new, unless it is what holds that class. */
static inline bool browser_shows_edge(const struct browser *browser, uint32_t from,
                                      const struct heap_edge *edge)
{
    return edge->label != HEAP_CLASS_LABEL || browser->holder[edge->to] == from;
}
