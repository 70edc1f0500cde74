#include "memattach/tally/origins.h"
#include "memattach/base/scope.h"
#include "origins_state.h"
#include "state.h"

void origins_resolve(struct live_entry *entries, const struct tally *tally,
                     const struct region *region)
{
    for (uint32_t i = 0; i < region->capacity; i++) {
        const struct live_entry *entry = &region->entries[i];
        entries[i] = (struct live_entry){row_of(&tally->tables, *entry),
                                         entry->generation & ~ALLOCATED_EARLIER};
    }
}

static struct error *copy_region(struct origins *origins, const struct tally *tally,
                                 const struct region *region)
{
    struct region *copy;
    TRY(live_make_region(&origins->live, (region->number << REGION_SHIFT) + region->first_slot,
                         region->slot_size, &copy));
    origins_resolve(copy->entries, tally, region);
    return NULL;
}

struct error *origins_create(struct origins **created, const struct tally *tally)
{
    struct origins *origins = *created = calloc(1, sizeof(*origins));
    if (!origins)
        return error_no_memory();
    for (uint32_t row = 0; row < tally->tables.rows.count; row++) {
        const struct row_key *key = row_key_of(&tally->tables, row);
        const char *file;
        TRY(intern_string(&origins->files, text_of(&tally->tables, key->file), &file));
        TRY(VEC_PUSH(&origins->rows, (struct origin){file, key->line, 0}));
    }
    VEC_EACH (region, &tally->live.regions)
        if (*region && (*region)->live)
            TRY(copy_region(origins, tally, *region));
    return NULL;
}

void origins_destroy(struct origins *origins)
{
    if (!origins)
        return;
    live_deinit(&origins->live);
    vec_deinit(&origins->rows);
    intern_deinit(&origins->files);
    free(origins);
}

bool origins_find(struct origins *origins, uint64_t address, struct origin *origin)
{
    struct region *region = live_region(&origins->live, address);
    if (!region || !region_has_slot(region, address))
        return false;
    const struct live_entry *entry = region_entry(region, address);
    *origin = origins->rows.items[entry->owner];
    origin->generation = entry->generation;
    return entry->owner;
}
