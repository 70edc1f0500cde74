#include "memattach/tally/live_list.h"
#include "memattach/base/scope.h"
#include "state.h"

struct lister {
    struct live_list *list;
    const struct tables *tables;
    uint32_t *site_of_row;    /* an index in the list's sites plus 1; 0 until the row is met */
    struct intern_table keys; /* of the rows of those sites, without their contexts */
};

static void lister_deinit(struct lister *lister)
{
    free(lister->site_of_row);
    intern_deinit(&lister->keys);
}

static struct error *add_site(struct lister *lister, uint32_t row)
{
    struct live_list *list = lister->list;
    struct row_key merged = *row_key_of(lister->tables, row), *key = &merged;
    uint32_t id = 0;
    merged.context = 0;
    TRY(intern(&lister->keys, key, sizeof(*key), &id));
    lister->site_of_row[row] = id + 1;
    if (id < list->sites.count)
        return NULL;
    const char *file =
        key->file || key->line ? text_of(lister->tables, key->file) : PROFILE_NO_FILE;
    struct live_site site = {.line = key->line, .type = key->type};
    TRY(intern_string(&list->texts, file, &site.file));
    TRY(intern_string(&list->texts, text_of(lister->tables, key->class_name), &site.class_name));
    TRY(intern_string(&list->texts, text_of(lister->tables, key->library), &site.library));
    TRY(intern_string(&list->texts, text_of(lister->tables, key->function), &site.function));
    return VEC_PUSH(&list->sites, site);
}

static struct error *add_item(struct lister *lister, struct live_items *items, uint64_t address,
                              uint64_t size, struct live_entry entry)
{
    uint32_t row = row_of(lister->tables, entry);
    if (!lister->site_of_row[row])
        TRY(add_site(lister, row));
    return VEC_PUSH(items, (struct live_item){address, size, lister->site_of_row[row] - 1,
                                              entry.generation & ~ALLOCATED_EARLIER});
}

static struct error *add_region(struct lister *lister, const struct region *region)
{
    uint64_t first = (region->number << REGION_SHIFT) + region->first_slot;
    for (uint64_t i = 0; i < region->capacity; i++)
        if (region->entries[i].owner)
            TRY(add_item(lister, &lister->list->objects, first + i * region->slot_size,
                         region->slot_size, region->entries[i]));
    return NULL;
}

struct error *live_list_init(struct live_list *list, const struct tally *tally, bool with_objects)
{
    AUTO(lister_deinit) struct lister lister = {.list = list, .tables = &tally->tables};
    TRY(ALLOCATE(lister.site_of_row, tally->tables.rows.count));
    VEC_EACH (region, &tally->live.regions)
        if (with_objects && *region && (*region)->live)
            TRY(add_region(&lister, *region));
    if (!tally->blocks)
        return NULL;
    list->older_frees = tally->blocks->older_frees;
    const struct block_table *table = &tally->blocks->live;
    for (const struct block *at = table->buckets; at && at < table->buckets + table->capacity; at++)
        if (at->address)
            TRY(add_item(&lister, &list->blocks, at->address, at->size, at->entry));
    return NULL;
}

void live_list_deinit(struct live_list *list)
{
    vec_deinit(&list->objects);
    vec_deinit(&list->blocks);
    vec_deinit(&list->sites);
    intern_deinit(&list->texts);
}

bool tally_has_block(const struct tally *tally, const struct live_item *block)
{
    const struct block_table *table = &tally->blocks->live;
    const struct block *at = &table->buckets[block_home(table, block->address)];
    while (at->address && at->address != block->address)
        at = &table->buckets[(size_t)(at + 1 - table->buckets) & (table->capacity - 1)];
    return at->address && at->size == block->size &&
           (at->entry.generation & ~ALLOCATED_EARLIER) == block->generation;
}
