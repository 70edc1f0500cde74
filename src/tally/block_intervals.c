/* The start of an interval, for blocks. */
#include "block_state.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "pruning.h"

static void restart(struct block_account *account)
{
    const struct profile_counts *counts = &account->counts;
    account->counts =
        (struct profile_counts){.earlier_live = counts->earlier_live + counts->live,
                                .earlier_bytes = counts->earlier_bytes + counts->live_bytes};
}

/* If the call fails, its block is live again, with the site and stack that it had. */
static bool may_be_undone(const struct realloc_call *call)
{
    return call->block.address && call->block.owner != UINT32_MAX;
}

static void mark_what_stays(const struct block_tally *tally, struct pruning *pruning)
{
    for (size_t i = 0; i < tally->rows.count; i++)
        pruning->rows[i].stays = tally->rows.items[i].counts.earlier_live;
    for (size_t i = 0; i < tally->stacks.count; i++)
        pruning->stacks[i].stays = tally->stacks.items[i].counts.earlier_live;
    for (size_t id = 0; id < QUEUE_SITE_IDS; id++)
        if (tally->row_of_site[id])
            pruning->rows[tally->row_of_site[id] - 1].stays = true;
    for (size_t i = 0; i < RECENT_REALLOCS; i++) {
        const struct realloc_call *call = &tally->reallocs[i];
        if (may_be_undone(call))
            pruning->rows[call->sample.row].stays = true;
        if (may_be_undone(call) && call->sample.weight)
            pruning->stacks[call->sample.stack].stays = true;
    }
}

static struct error *keep_row(const struct block_tally *tally, struct pruning *pruning,
                              uint32_t row, struct block_accounts *rows)
{
    struct block_row_key key = *(const struct block_row_key *)intern_key(&tally->row_keys, row);
    TRY(pruning_keep_text(pruning, &key.file));
    TRY(pruning_keep_text(pruning, &key.library));
    TRY(pruning_keep_text(pruning, &key.function));
    TRY(intern(&pruning->row_keys, &key, sizeof(key), &pruning->rows[row].id));
    return VEC_PUSH(rows, tally->rows.items[row]);
}

static struct error *keep_stack_accounts(const struct block_tally *tally,
                                         const struct pruning *pruning,
                                         struct block_accounts *stacks)
{
    for (size_t i = 0; i < tally->stacks.count; i++) {
        const struct block_account *old = &tally->stacks.items[i];
        struct fate fate = pruning->stacks[i];
        if (fate.stays && fate.id == stacks->count)
            TRY(VEC_PUSH(stacks, *old));
        else if (fate.stays)
            profile_counts_add(&stacks->items[fate.id].counts, &old->counts);
    }
    return NULL;
}

static void renumber(struct block_tally *tally, struct pruning *pruning)
{
    for (size_t i = 0; i < tally->live.capacity; i++) {
        struct block *block = &tally->live.places[i];
        if (block->address)
            block->owner = pruning_new_owner(pruning, &tally->samples, block->owner);
    }
    for (size_t id = 0; id < QUEUE_SITE_IDS; id++)
        if (tally->row_of_site[id])
            tally->row_of_site[id] = pruning->rows[tally->row_of_site[id] - 1].id + 1;
    for (size_t i = 0; i < RECENT_REALLOCS; i++) {
        struct realloc_call *call = &tally->reallocs[i];
        if (may_be_undone(call))
            call->sample.row = pruning->rows[call->sample.row].id;
        if (may_be_undone(call) && call->sample.weight)
            call->sample.stack = pruning->stacks[call->sample.stack].id;
    }
}

static struct error *prune(struct block_tally *tally)
{
    AUTO(pruning_deinit) struct pruning pruning = {0};
    AUTO(vec_deinit) struct block_accounts rows = {0};
    AUTO(vec_deinit) struct block_accounts stacks = {0};
    TRY(pruning_init(&pruning, tally->names, tally->rows.count, &tally->samples,
                     tally->unused_sample));
    mark_what_stays(tally, &pruning);
    for (uint32_t row = 0; row < tally->rows.count; row++)
        if (pruning.rows[row].stays)
            TRY(keep_row(tally, &pruning, row, &rows));
    TRY(pruning_keep_stacks(&pruning));
    TRY(keep_stack_accounts(tally, &pruning, &stacks));

    renumber(tally, &pruning);
    pruning_commit(&pruning, &tally->row_keys, &tally->samples);
    SWAP(tally->rows, rows);
    SWAP(tally->stacks, stacks);
    tally->unused_sample = 0;
    forget_raw_records(tally);
    return NULL;
}

void block_tally_start_interval(struct block_tally *tally)
{
    for (size_t i = 0; i < tally->live.capacity; i++)
        tally->live.places[i].allocation |= ALLOCATED_EARLIER;
    for (size_t i = 0; i < RECENT_REALLOCS; i++)
        tally->reallocs[i].block.allocation |= ALLOCATED_EARLIER;
    VEC_EACH (row, &tally->rows)
        restart(row);
    VEC_EACH (stack, &tally->stacks)
        restart(stack);
    VEC_EACH (stack, &tally->names->stacks)
        stack->samples = 0;
    tally->peak_bytes = tally->resident_bytes;
    tally->peak_serial++;
    tally->facts.stacks_overflowed = false;
    error_destroy(prune(tally)); /* as in tally_start_interval() */
}
