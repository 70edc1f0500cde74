#include "live.h"
#include "memattach/base/scope.h"

#include <string.h>

/* 128 GB of Ruby's heap; a ring that names more is probably corrupt. */
#define REGION_LIMIT (1 << 23)

void live_deinit(struct live_table *table)
{
    VEC_EACH (region, &table->regions)
        free(*region);
    vec_deinit(&table->regions);
    intern_deinit(&table->numbers);
}

struct region *live_look_up(struct live_table *table, uint64_t address)
{
    uint64_t number = address >> REGION_SHIFT;
    uint32_t id;
    if (!intern_find(&table->numbers, &number, sizeof(number), &id))
        return NULL;
    return table->recent[number % RECENT_REGIONS] = table->regions.items[id];
}

struct error *live_make_region(struct live_table *table, uint64_t address, uint32_t slot_size,
                               struct region **region)
{
    uint64_t number = address >> REGION_SHIFT;
    uint32_t id = 0, capacity = (uint32_t)(REGION_BYTES / slot_size + 1);
    if (table->regions.count == REGION_LIMIT)
        return error_new(
            "Ruby's heap spans more than 128 GB, which is more than memattach can track");
    TRY(VEC_RESERVE(&table->regions, table->regions.count + 1));
    TRY(intern(&table->numbers, &number, sizeof(number), &id));
    if (id == table->regions.count)
        table->regions.items[table->regions.count++] = NULL;

    *region = calloc(1, sizeof(**region) + capacity * sizeof(struct live_entry));
    if (!*region)
        return error_no_memory();
    **region = (struct region){.number = number,
                               .slot_size = slot_size,
                               .reciprocal = UINT32_MAX / slot_size + 1,
                               .first_slot = (uint32_t)(address % REGION_BYTES % slot_size),
                               .capacity = capacity};
    free(table->regions.items[id]);
    table->regions.items[id] = table->recent[number % RECENT_REGIONS] = *region;
    return NULL;
}

void live_trim(struct live_table *table)
{
    memset(table->recent, 0, sizeof(table->recent));
    VEC_EACH (region, &table->regions) {
        if (*region && !(*region)->live) {
            free(*region);
            *region = NULL;
        }
    }
}

struct error *live_prune(struct live_table *table)
{
    AUTO(intern_deinit) struct intern_table numbers = {0};
    uint32_t id;
    live_trim(table);
    VEC_EACH (region, &table->regions)
        if (*region)
            TRY(intern(&numbers, &(*region)->number, sizeof((*region)->number), &id));
    size_t kept = 0;
    VEC_EACH (region, &table->regions)
        if (*region)
            table->regions.items[kept++] = *region;
    table->regions.count = kept;
    intern_deinit(&table->numbers);
    table->numbers = numbers;
    numbers = (struct intern_table){0};
    return NULL;
}
