/* For the largest holders, classes and sites of a snapshot, the objects that retain most. */
#pragma once

#include "exhibit.h"

/* Those of the holders come first, then those of the classes, and then those of the sites. */
struct groups {
    struct shortlist *lists;
    size_t holders, classes, sites;
};

/* Also chooses their objects for the exhibit. `groups` starts zeroed. */
MUST_CHECK struct error *groups_init(struct groups *groups, struct exhibit *exhibit);
void groups_deinit(struct groups *groups);
json_t *groups_to_json(const struct groups *groups, const struct exhibit *exhibit);
