/* Lists the holders that changed, with their classes and sites. */
#include "holding.h"
#include "memattach/base/scope.h"

#include <string.h>

#define SLIGHT_BYTES 8192

static void add_to_sums(struct growth *growth, const struct path_total *sums, size_t last)
{
    bool is_slight = growth_of(sums->bytes, sums[last].bytes) < SLIGHT_BYTES, shifts = false;
    for (size_t i = 1; i <= last; i++)
        shifts |= sums[i].bytes < sums[i - 1].bytes / 2 || (!sums[i - 1].bytes && sums[i].bytes);
    for (size_t i = 0; i <= last; i++) {
        growth->slight_bytes[i] += is_slight ? (double)sums[i].bytes : 0;
        growth->shifting_bytes[i] += shifts ? (double)sums[i].bytes : 0;
    }
}

static struct error *list_holders(struct holding *holding, struct growth *growth)
{
    AUTO_FREE bool *has_new_objects = NULL;
    TRY(ALLOCATE(has_new_objects, holding->path_count));
    if (!holding->input->timeless)
        VEC_EACH (row, &holding->input->censuses[holding->last]->rows)
            has_new_objects[holder_place(holding, holding->last, row->path)->owner] |=
                row->file != NULL;
    for (uint32_t path = 0; path < holding->path_count; path++) {
        struct place *place = &holding->places[path];
        const struct path_total *sums = sums_of(holding, path);
        if (place->owner != path)
            continue;
        if (place->trend == TREND_BOUNDED)
            add_to_sums(growth, sums, holding->last);
        if (place->trend == TREND_BOUNDED && !has_new_objects[path] &&
            sums->bytes == sums[holding->last].bytes)
            continue;
        struct growth_holder holder = {.path = path, .trend = place->trend};
        holder.facts =
            census_facts(holding->input->censuses[holding->last], holding->input->paths, path);
        memcpy(holder.totals, sums, (holding->last + 1) * sizeof(*sums));
        TRY(VEC_PUSH(&growth->holders, holder));
        place->holder = (uint32_t)growth->holders.count;
    }
    return NULL;
}

struct part_index {
    struct intern_table keys;
    struct VEC(size_t) positions;
};

static void part_index_deinit(struct part_index *index)
{
    intern_deinit(&index->keys);
    vec_deinit(&index->positions);
}

static struct error *add_to_part(struct part_index *index, struct growth_parts *parts,
                                 const struct census_row *row, bool by_site, size_t reading)
{
    struct growth_part part = {.class_name = row->class_name,
                               .file = by_site ? row->file : NULL,
                               .line = by_site ? row->line : 0};
    uintptr_t key[] = {(uintptr_t)parts, (uintptr_t)part.class_name, (uintptr_t)part.file,
                       part.line};
    uint32_t id = 0;
    TRY(intern(&index->keys, key, sizeof(key), &id));
    if (id == index->positions.count) {
        TRY(VEC_PUSH(&index->positions, parts->count));
        TRY(VEC_PUSH(parts, part));
    }
    parts->items[index->positions.items[id]].objects[reading] += row->objects;
    parts->items[index->positions.items[id]].bytes[reading] += row->bytes;
    return NULL;
}

static struct error *list_parts(const struct holding *holding, struct growth *growth)
{
    AUTO(part_index_deinit) struct part_index index = {0};
    for (size_t i = 0; i <= holding->last; i++)
        VEC_EACH (row, &holding->input->censuses[i]->rows) {
            uint32_t number = holder_place(holding, i, row->path)->holder;
            TRY(add_to_part(&index, &growth->classes, row, false, i));
            if (number)
                TRY(add_to_part(&index, &growth->holders.items[number - 1].classes, row, false, i));
            if (number && row->file)
                TRY(add_to_part(&index, &growth->holders.items[number - 1].sites, row, true, i));
        }
    return NULL;
}

struct lookup {
    const struct holding *holding;
    struct growth *growth;
};

static struct shared_holder find_shared_holder(void *context, uint32_t path)
{
    const struct lookup *lookup = context;
    size_t last = lookup->holding->last;
    uint32_t number = holder_place(lookup->holding, last, path)->holder;
    if (!number)
        return (struct shared_holder){0};
    struct growth_holder *holder = &lookup->growth->holders.items[number - 1];
    return (struct shared_holder){holder->path, holder->totals[last].bytes, &holder->sharers, 0};
}

static int compare_parts(const void *left, const void *right, void *context)
{
    const struct growth_part *a = left, *b = right;
    size_t last = *(const size_t *)context;
    int order =
        COMPARE(growth_of(b->bytes[0], b->bytes[last]), growth_of(a->bytes[0], a->bytes[last]));
    return order ? order : strcmp(a->class_name, b->class_name);
}

static int compare_holders(const void *left, const void *right, void *context)
{
    const struct growth_holder *a = left, *b = right;
    size_t last = *(const size_t *)context;
    int order = COMPARE(growth_of(b->totals->bytes, b->totals[last].bytes),
                        growth_of(a->totals->bytes, a->totals[last].bytes));
    return order ? order : COMPARE(a->path, b->path);
}

struct error *growth_init(struct growth *growth, const struct growth_input *input)
{
    AUTO(holding_deinit) struct holding holding = {0};
    if (!input->paths->steps.count)
        return NULL;
    TRY(holding_init(&holding, input));
    TRY(list_holders(&holding, growth));
    TRY(list_parts(&holding, growth));
    TRY(sharing_find(input->censuses[holding.last], input->paths, find_shared_holder,
                     &(struct lookup){&holding, growth}));
    VEC_SORT_WITH(&growth->classes, compare_parts, &holding.last);
    VEC_EACH (holder, &growth->holders) {
        VEC_SORT_WITH(&holder->classes, compare_parts, &holding.last);
        VEC_SORT_WITH(&holder->sites, compare_parts, &holding.last);
    }
    VEC_SORT_WITH(&growth->holders, compare_holders, &holding.last);
    return NULL;
}

void growth_deinit(struct growth *growth)
{
    VEC_EACH (holder, &growth->holders) {
        vec_deinit(&holder->classes);
        vec_deinit(&holder->sites);
    }
    vec_deinit(&growth->holders);
    vec_deinit(&growth->classes);
}
