#include "memattach/analysis/changes.h"
#include "memattach/base/scope.h"

static const struct profile_counts nothing;

uint64_t change_size(const struct change *change, enum rows_order order)
{
    uint64_t before = counts_weight(change->before, order),
             after = counts_weight(change->after, order);
    return MAX(before, after) - MIN(before, after);
}

static int compare_changes(const void *left, const void *right, void *context)
{
    const struct change *a = left, *b = right;
    enum rows_order order = *(enum rows_order *)context;
    int result = COMPARE(change_size(b, order), change_size(a, order));
    if (!result)
        result = COMPARE(a->is_gone, b->is_gone);
    return result ? result : COMPARE(a->row, b->row);
}

static struct error *add(struct changes *changes, struct change change)
{
    for (enum rows_order order = ROWS_MOST_ALLOCATED; order <= ROWS_MOST_SURVIVORS; order++)
        if (change_size(&change, order))
            return VEC_PUSH(&changes->list, change);
    return NULL;
}

struct error *changes_init(struct changes *changes, const struct selection *before,
                           const struct selection *after, enum rows_grouping by,
                           enum rows_order order)
{
    TRY(rows_init(&changes->before, before, by, order));
    TRY(rows_init(&changes->after, after, by, order));
    VEC_EACH (row, &changes->after.list) {
        const struct row *old = rows_find(&changes->before, row->name, row->key_size);
        TRY(add(changes, (struct change){row, false, old ? &old->counts : &nothing, &row->counts,
                                         row->estimated || (old && old->estimated)}));
    }
    VEC_EACH (row, &changes->before.list)
        if (!rows_find(&changes->after, row->name, row->key_size))
            TRY(add(changes, (struct change){row, true, &row->counts, &nothing, row->estimated}));
    VEC_SORT_WITH(&changes->list, compare_changes, &order);
    return NULL;
}

void changes_deinit(struct changes *changes)
{
    vec_deinit(&changes->list);
    rows_deinit(&changes->before);
    rows_deinit(&changes->after);
}
