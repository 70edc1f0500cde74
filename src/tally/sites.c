/* Turns the accounts into a profile's sites and totals. */
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "state.h"

#include <string.h>

/* All but the bytes and ages of live objects, which take a look at each of them. */
static struct profile_counts counts_of(const struct tally *tally, struct account *account)
{
    keep_peak(tally->peak_serial, account);
    struct profile_counts counts = {.allocated = account->allocated,
                                    .allocated_bytes = account->allocated * account->slot_size,
                                    .peak_live = account->at_peak,
                                    .peak_bytes = account->at_peak * account->slot_size};
    for (size_t age = 0; age < PROFILE_AGES; age++)
        counts.freed += counts.freed_by_age[age] = account->freed_by_age[age];
    counts.live = counts.allocated - counts.freed;
    counts.earlier_live = account->earlier;
    return counts;
}

static void add_live(struct profile_counts *counts, const struct live_entry *entry, uint32_t gcs,
                     uint64_t slot_size, uint64_t weight)
{
    if (entry->allocation & ALLOCATED_EARLIER) {
        counts->earlier_bytes += slot_size * weight;
    } else {
        counts->live_bytes += slot_size * weight;
        counts->live_by_age[age_at(gcs, entry->allocation)] += weight;
    }
}

static void add_live_objects(const struct tally *tally, uint32_t gcs, struct profile_counts *rows,
                             struct profile_counts *stacks)
{
    VEC_EACH (each, &tally->live.regions) {
        const struct region *region = *each;
        for (uint32_t i = 0; region && region->live && i < region->capacity; i++) {
            const struct live_entry *entry = &region->entries[i];
            const struct sample *sample = sample_of(tally, entry);
            if (entry->owner)
                add_live(&rows[row_of(tally, entry)], entry, gcs, region->slot_size, 1);
            if (sample)
                add_live(&stacks[sample->stack], entry, gcs, region->slot_size, sample->weight);
        }
    }
}

/* The buffers were measured a moment ago, and their objects may have gone since. */
static void add_buffers(const struct byte_counts *buffers, struct profile_counts *counts)
{
    for (size_t i = 0; i < buffers->count / 2; i++) {
        counts[i].live_buffer_bytes = counts[i].live ? buffers->items[2 * i] : 0;
        counts[i].earlier_bytes += counts[i].earlier_live ? buffers->items[2 * i + 1] : 0;
    }
}

static void scale(struct profile_counts *counts, uint64_t factor)
{
    uint64_t *numbers = (uint64_t *)counts;
    for (size_t i = 0; i < sizeof(*counts) / sizeof(*numbers); i++)
        numbers[i] *= factor;
}

struct error *add_to_profile(struct profile *profile, struct intern_table *known,
                             struct profile_site site, const struct profile_counts *counts,
                             uint32_t *index)
{
    uint64_t identity[] = {(uintptr_t)site.file, (uintptr_t)site.class_name, site.line};
    TRY(intern(known, identity, sizeof(identity), index));
    if (*index == profile->sites.count)
        TRY(VEC_PUSH(&profile->sites, site));
    profile_counts_add(&profile->sites.items[*index].counts, counts);
    profile_counts_add(&profile->totals, counts);
    return NULL;
}

static struct error *add_to_site(const struct tally *tally, uint32_t row,
                                 const struct profile_counts *counts, struct intern_table *known,
                                 struct profile *profile, uint32_t *index)
{
    const struct row_key *key = intern_key(&tally->row_keys, row);
    const char *file = intern_key(&tally->texts, key->file);
    struct profile_site site = {.line = key->line};
    TRY(profile_text(profile, *file || key->line ? file : PROFILE_NO_FILE, &site.file));
    TRY(profile_text(profile, intern_key(&tally->texts, key->class_name), &site.class_name));
    return add_to_profile(profile, known, site, counts, index);
}

struct error *tally_fill(struct tally *tally, enum tally_detail detail, uint64_t gcs,
                         struct profile *profile)
{
    size_t stack_count = detail == TALLY_WHOLE ? tally->stacks.count : 0;
    AUTO_FREE struct profile_counts *rows = calloc(tally->rows.count + stack_count, sizeof(*rows));
    AUTO_FREE uint32_t *sites = calloc(tally->rows.count, sizeof(*sites));
    if (!rows || !sites)
        return error_no_memory();
    struct profile_counts *stacks = rows + tally->rows.count;

    note_peak(tally);
    tally->filled_gcs = MAX(tally->gcs, (uint32_t)gcs);
    for (size_t i = 0; i < tally->rows.count; i++) {
        rows[i] = counts_of(tally, &tally->rows.items[i]);
        if (detail == TALLY_SITES) {
            rows[i].live_bytes = rows[i].live * tally->rows.items[i].slot_size;
            rows[i].earlier_bytes = rows[i].earlier_live * tally->rows.items[i].slot_size;
            if (2 * i < tally->row_survivors.count)
                rows[i].live_by_age[SURVIVOR_AGE] =
                    MIN(rows[i].live, tally->row_survivors.items[2 * i]);
        }
    }
    for (size_t i = 0; i < stack_count; i++)
        stacks[i] = counts_of(tally, &tally->stacks.items[i].account);
    if (detail == TALLY_WHOLE) {
        add_live_objects(tally, tally->filled_gcs, rows, stacks);
        add_buffers(&tally->stack_buffers, stacks);
    }
    add_buffers(&tally->row_buffers, rows);

    AUTO(intern_deinit) struct intern_table known = {0};
    for (uint32_t row = 0; row < tally->rows.count; row++) {
        sites[row] = NO_SITE;
        scale(&rows[row], tally->sample_rate);
        if (!counts_are_empty(&rows[row]))
            TRY(add_to_site(tally, row, &rows[row], &known, profile, &sites[row]));
    }
    return stack_count ? fill_stacks(tally, sites, stacks, profile) : NULL;
}
