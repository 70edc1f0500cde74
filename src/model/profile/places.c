#include "memattach/model/places.h"
#include "memattach/base/scope.h"

struct error *places_init(struct places *places, const struct profile *profile)
{
    AUTO(intern_deinit) struct intern_table known = {0};
    TRY(ALLOCATE(places->of_site, profile->sites.count));
    TRY(ALLOCATE(places->next_site, profile->sites.count));
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[i];
        uint64_t key[] = {(uintptr_t)site->file, (uintptr_t)site->class_name, site->line};
        TRY(intern(&known, key, sizeof(key), &places->of_site[i]));
        if (places->of_site[i] >= places->list.count)
            TRY(VEC_PUSH(&places->list, (struct place){.first_site = NO_SITE_INDEX}));
        struct place *place = &places->list.items[places->of_site[i]];
        profile_counts_add(&place->counts, &site->counts);
        places->next_site[i] = place->first_site;
        place->first_site = i;
    }
    return NULL;
}

void places_deinit(struct places *places)
{
    vec_deinit(&places->list);
    free(places->of_site);
    free(places->next_site);
    *places = (struct places){0};
}

struct error *places_as_sites(const struct profile *profile, struct site_list *sites)
{
    AUTO(places_deinit) struct places places = {0};
    TRY(places_init(&places, profile));
    VEC_EACH (place, &places.list) {
        struct profile_site site = profile->sites.items[place->first_site];
        site.context = NULL;
        site.counts = place->counts;
        TRY(VEC_PUSH(sites, site));
    }
    return NULL;
}
