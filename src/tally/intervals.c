/* The start of an interval, for objects. */
#include "memattach/base/scope.h"
#include "pruning.h"

static void restart(struct account *account)
{
    *account = (struct account){.earlier = resident_in(account), .slot_size = account->slot_size};
}

static void mark_what_stays(const struct tally *tally, struct pruning *pruning)
{
    for (size_t i = 0; i < tally->rows.count; i++)
        pruning->rows[i].stays = !i || tally->rows.items[i].earlier;
    for (size_t i = 0; i < tally->stacks.count; i++)
        pruning->stacks[i].stays = tally->stacks.items[i].account.earlier;
    for (size_t i = 0; i < RING_ALLOCATION_LANES; i++)
        for (size_t id = 0; tally->lanes[i].rows && id < RING_ID_LIMIT; id++)
            pruning->rows[tally->lanes[i].rows[id]].stays = true;
}

static struct error *keep_row(struct pruning *pruning, uint32_t row, struct accounts *rows)
{
    struct row_key key = *(const struct row_key *)intern_key(&pruning->tally->row_keys, row);
    if (row) {
        TRY(pruning_keep_text(pruning, &key.file));
        TRY(pruning_keep_text(pruning, &key.class_name));
    }
    TRY(intern(&pruning->row_keys, &key, sizeof(key), &pruning->rows[row].id));
    return VEC_PUSH(rows, pruning->tally->rows.items[row]);
}

static void renumber(struct tally *tally, struct pruning *pruning)
{
    VEC_EACH (region, &tally->live.regions) {
        for (uint32_t i = 0; *region && i < (*region)->capacity; i++) {
            struct live_entry *entry = &(*region)->entries[i];
            entry->owner = pruning_new_owner(pruning, &tally->samples, entry->owner);
        }
    }
    for (size_t i = 0; i < RING_ALLOCATION_LANES; i++) {
        uint32_t *rows = tally->lanes[i].rows;
        for (size_t id = 0; rows && id < RING_ID_LIMIT; id++)
            if (rows[id]) /* most of its pages have never been written */
                rows[id] = pruning->rows[rows[id]].id;
    }
}

static struct error *prune(struct tally *tally)
{
    AUTO(pruning_deinit) struct pruning pruning = {0};
    AUTO(vec_deinit) struct accounts rows = {0};
    TRY(pruning_init(&pruning, tally, tally->rows.count, &tally->samples, tally->unused_sample));
    mark_what_stays(tally, &pruning);
    for (uint32_t row = 0; row < tally->rows.count; row++)
        if (pruning.rows[row].stays)
            TRY(keep_row(&pruning, row, &rows));
    TRY(pruning_keep_stacks(&pruning));

    renumber(tally, &pruning);
    pruning_commit(&pruning, &tally->row_keys, &tally->samples);
    SWAP(tally->rows, rows);
    tally->unused_sample = 0;
    return NULL;
}

void tally_start_interval(struct tally *tally)
{
    VEC_EACH (region, &tally->live.regions)
        for (uint32_t i = 0; *region && i < (*region)->capacity; i++)
            (*region)->entries[i].allocation |= ALLOCATED_EARLIER;
    VEC_EACH (row, &tally->rows)
        restart(row);
    VEC_EACH (stack, &tally->stacks) {
        restart(&stack->account);
        stack->samples = 0;
    }
    vec_deinit(&tally->row_buffers);
    vec_deinit(&tally->stack_buffers);
    vec_deinit(&tally->row_survivors);
    tally->peak_bytes = tally->resident_bytes;
    tally->peak_serial++;
    tally->facts.peak_at = tally->now;
    tally->facts.stacks_overflowed = false;

    /* With no memory for the copies, all stays until the next interval. */
    error_destroy(live_prune(&tally->live));
    error_destroy(prune(tally));
}
