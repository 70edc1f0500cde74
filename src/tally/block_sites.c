/* Turns the accounts of blocks into a profile's sites and stacks. */
#include "block_state.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"

static void add_ages(const struct block_tally *tally, struct profile_counts *rows,
                     struct profile_counts *stacks)
{
    for (size_t i = 0; i < tally->live.capacity; i++) {
        const struct block *block = &tally->live.places[i];
        if (!block->address || block->allocation & ALLOCATED_EARLIER)
            continue;
        unsigned age = age_at(tally->gcs, block->allocation);
        uint32_t row = block->owner;
        if (row & OWNER_IS_SAMPLE) {
            const struct sample *sample = &tally->samples.items[row & ~OWNER_IS_SAMPLE];
            stacks[sample->stack].live_by_age[age] += sample->weight;
            row = sample->row;
        }
        rows[row].live_by_age[age]++;
    }
}

static struct profile_counts counts_of(const struct block_tally *tally,
                                       struct block_account *account)
{
    keep_block_peak(tally->peak_serial, account);
    return account->counts;
}

static struct error *add_site(const struct block_tally *tally, uint32_t row,
                              const struct profile_counts *counts, struct intern_table *known,
                              struct profile *native, uint32_t *index)
{
    const struct intern_table *texts = &tally->names->texts;
    const struct block_row_key *key = intern_key(&tally->row_keys, row);
    struct profile_site site = {.line = key->line};
    TRY(profile_text(native, intern_key(texts, key->file), &site.file));
    TRY(caller_class(native, intern_key(texts, key->library), intern_key(texts, key->function),
                     &site.class_name));
    return add_to_profile(native, known, site, counts, index);
}

struct error *block_tally_fill(struct block_tally *tally, enum tally_detail detail,
                               struct profile *native)
{
    size_t count = tally->rows.count, stack_count = detail == TALLY_WHOLE ? tally->stacks.count : 0;
    AUTO_FREE struct profile_counts *rows = calloc(count + stack_count + 1, sizeof(*rows));
    AUTO_FREE uint32_t *sites = calloc(count + 1, sizeof(*sites));
    if (!rows || !sites)
        return error_no_memory();
    struct profile_counts *stacks = rows + count;
    for (size_t i = 0; i < count; i++)
        rows[i] = counts_of(tally, &tally->rows.items[i]);
    for (size_t i = 0; i < stack_count; i++)
        stacks[i] = counts_of(tally, &tally->stacks.items[i]);
    if (detail == TALLY_WHOLE)
        add_ages(tally, rows, stacks);

    AUTO(intern_deinit) struct intern_table known = {0};
    for (uint32_t row = 0; row < count; row++) {
        sites[row] = NO_SITE;
        if (!counts_are_empty(&rows[row]))
            TRY(add_site(tally, row, &rows[row], &known, native, &sites[row]));
    }
    return stack_count ? fill_stacks(tally->names, sites, stacks, native) : NULL;
}
