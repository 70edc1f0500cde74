/* A profile's sites with their contexts taken together: a place is a file, a line and a class. */
#pragma once

#include "memattach/model/profile.h"

#define NO_SITE_INDEX UINT32_MAX

struct place {
    struct profile_counts counts;
    uint32_t first_site;
};

struct places {
    struct VEC(struct place) list;
    uint32_t *of_site;   /* by the index of a site */
    uint32_t *next_site; /* the same; of its place, or NO_SITE_INDEX */
};

/* `places` starts zeroed, and needs places_deinit() also after an error. */
MUST_CHECK struct error *places_init(struct places *places, const struct profile *profile);
void places_deinit(struct places *places);

struct site_list VEC(struct profile_site);

/* Appends a site with no context for each place. */
MUST_CHECK struct error *places_as_sites(const struct profile *profile, struct site_list *sites);
