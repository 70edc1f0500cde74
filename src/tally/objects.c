/* Allocations, frees and moves: the code that runs for every event. */
#include "state.h"

static void unfollow(const struct tally *tally, uint64_t address)
{
    if (tally->counts_followed)
        __atomic_fetch_sub(ring_followed(tally->ring, address), 1, __ATOMIC_RELAXED);
}

ALWAYS_INLINE void retire(struct tally *tally, struct region *region, struct live_entry *entry,
                          uint64_t address)
{
    /* An object has not survived the GC that frees it. */
    struct freeing freeing = {*entry, age_at(tally->gcs - 1, entry->generation), 0,
                              weight_of_row(tally, row_of(&tally->tables, *entry))};
    count_free(&tally->tables, &tally->object_peak, freeing, 1);
    const struct sample *sample = sample_of(&tally->tables, freeing.entry);
    if (sample)
        debit_run(&tally->contexts, sample->run, bytes_of_sample(tally, sample));
    release_sample(&tally->tables, freeing.entry);
    tally->facts.live -= freeing.objects;
    entry->owner = 0;
    region->live--;
    unfollow(tally, address);
}

/* Ruby 3.1's compactor overwrites dead objects with no free, and a free can have been dropped. */
static void retire_implied(struct tally *tally, struct region *region, struct live_entry *entry)
{
    uint64_t offset = (uint64_t)(entry - region->entries) * region->slot_size + region->first_slot;
    tally->facts.implied_frees++;
    retire(tally, region, entry, (region->number << REGION_SHIFT) + offset);
}

static struct error *renew_region(struct tally *tally, uint64_t address, uint32_t slot_size,
                                  struct region **region)
{
    for (uint32_t i = 0; *region && (*region)->live; i++)
        if ((*region)->entries[i].owner)
            retire_implied(tally, *region, &(*region)->entries[i]);
    return live_make_region(&tally->live, address, slot_size, region);
}

static inline struct error *clear_slot(struct tally *tally, uint64_t address, uint32_t slot_size,
                                       struct region **region)
{
    *region = live_region(&tally->live, address);
    if (!*region || (*region)->slot_size != slot_size || !region_has_slot(*region, address))
        TRY(renew_region(tally, address, slot_size, region));
    struct live_entry *entry = region_entry(*region, address);
    if (entry->owner)
        retire_implied(tally, *region, entry);
    return NULL;
}

/* Counts allocations for as long as they go to an empty slot of a recent region, and returns how
 * many. From Ruby 3.2 they alternate between regions, so a loop for each would be mispredicted.
 * A site that is not resolved yet has row 0, whose slot size matches no region. */
static size_t count_ordinary_allocations(struct tally *tally, const uint32_t *rows,
                                         const uint64_t *words, size_t count, uint64_t weight)
{
    struct account *accounts = tally->tables.rows.items;
    uint32_t generation = tally->gcs & ~ALLOCATED_EARLIER, peak_serial = tally->object_peak.serial;
    uint64_t bytes = 0;
    size_t done = 0;
    for (; done < count; done++) {
        uint64_t address = words[done] & RING_ADDRESS_MASK;
        uint32_t row = rows[(words[done] >> RING_ADDRESS_BITS) % RING_ID_LIMIT];
        struct account *account = &accounts[row];
        struct region *region = live_recent_region(&tally->live, address);
        if (!region || account->slot_size != region->slot_size || !region_has_slot(region, address))
            break;
        struct live_entry *entry = region_entry(region, address);
        if (entry->owner)
            break;
        bytes += account->slot_size;
        *entry = (struct live_entry){row, generation};
        credit(peak_serial, account, generation, 0, 1);
        region->live++;
    }
    tally->object_peak.bytes_in_use += bytes * weight;
    return done;
}

struct error *count_allocations(struct tally *tally, struct lane_state *lane, const uint64_t *words,
                                size_t count)
{
    for (size_t i = 0, done; i < count; i += done) {
        uint32_t row;
        struct region *region;
        TRY(row_of_site(tally, lane, words[i] >> RING_ADDRESS_BITS, &row));
        TRY(clear_slot(tally, words[i] & RING_ADDRESS_MASK, tally->tables.rows.items[row].slot_size,
                       &region));
        uint64_t before = tally->object_peak.bytes_in_use, weight = weight_of_row(tally, row);
        done = count_ordinary_allocations(tally, lane->ids->rows, words + i, count - i, weight);
        tally->contexts.runs[lane->run].allocated_bytes += tally->object_peak.bytes_in_use - before;
        note_recent_object(&tally->owned.recent, words[i] & RING_ADDRESS_MASK);
        tally->paced_samples += lane->weight ? done : 0;
        tally->facts.live += done * weight;
        tally->facts.allocations += done * weight;
    }
    return NULL;
}

void note_object_peak(struct tally *tally)
{
    if (note_peak(&tally->object_peak))
        tally->facts.peak_at = tally->now;
}

static inline struct live_entry *entry_at(struct region *region, uint64_t address)
{
    struct live_entry *entry = region ? region_entry(region, address) : NULL;
    return entry && entry->owner && region_has_slot(region, address) ? entry : NULL;
}

struct live_entry *find_live(struct tally *tally, uint64_t address)
{
    return entry_at(live_region(&tally->live, address), address);
}

static bool is_in(const struct region *region, uint64_t word)
{
    return (word & RING_ADDRESS_MASK) >> REGION_SHIFT == region->number;
}

/* Counts frees for as long as they are in this region, as the first is, and returns how many. */
static size_t count_frees_in(struct tally *tally, struct region *region, const uint64_t *words,
                             size_t count)
{
    const struct region shape = *region;
    struct account *accounts = tally->tables.rows.items;
    uint32_t peak_serial = tally->object_peak.serial, young_count = 0;
    /* Most objects die in their first GC, have no stack, and leave nothing to undo. */
    uint32_t young = tally->sample_rate == 1 ? (tally->gcs - 1) & ~ALLOCATED_EARLIER : UINT32_MAX;
    uint64_t bytes = 0;
    size_t done = 0;
    do {
        struct live_entry *entry = &region->entries[slot_of(&shape, words[done])];
        if (__builtin_expect((int32_t)entry->owner > 0 && entry->generation == young, 1)) {
            struct account *account = &accounts[entry->owner];
            keep_peak(peak_serial, account);
            account->freed_by_age[0]++;
            bytes += account->slot_size;
            entry->owner = 0;
            young_count++;
        } else if (entry->owner) {
            retire(tally, region, entry, words[done]);
        }
    } while (++done < count && is_in(&shape, words[done]));
    region->live -= young_count;
    tally->facts.live -= young_count;
    tally->object_peak.bytes_in_use -= bytes;
    return done;
}

struct error *count_frees(struct tally *tally, const uint64_t *words, size_t count)
{
    note_object_peak(tally);
    for (size_t i = 0; i < count;) {
        struct region *region = live_region(&tally->live, words[i]);
        bool known = region && region_has_slot(region, words[i] & ~(uint64_t)RING_FREED);
        i += known ? count_frees_in(tally, region, words + i, count - i) : 1;
    }
    return NULL;
}

void count_undone_move(struct tally *tally, uint64_t address)
{
    struct region *region = live_region(&tally->live, address);
    struct live_entry *entry = entry_at(region, address);
    if (entry)
        retire(tally, region, entry, address);
}

struct error *count_move(struct tally *tally, uint64_t from, uint64_t to, uint32_t slot_size)
{
    tally->facts.moves++;
    count_undone_move(tally, to);
    struct region *region = live_region(&tally->live, from);
    struct live_entry *entry = entry_at(region, from);
    /* The agent has counted the destination as followed, in case. */
    unfollow(tally, entry ? from : to);
    if (!entry)
        return NULL;
    struct live_entry content = *entry;
    entry->owner = 0;
    region->live--;
    TRY(clear_slot(tally, to, slot_size, &region));
    *region_entry(region, to) = content;
    region->live++;
    return NULL;
}
