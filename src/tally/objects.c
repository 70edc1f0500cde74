/* Allocations, frees and moves: the code that runs for every event. */
#include "state.h"

static void unfollow(const struct tally *tally, uint64_t address)
{
    if (tally->sample_rate > 1)
        __atomic_fetch_sub(ring_followed(tally->ring, address), 1, __ATOMIC_RELAXED);
}

static inline void debit(const struct tally *tally, struct account *account, uint32_t allocation,
                         uint64_t weight)
{
    keep_peak(tally->peak_serial, account);
    if (allocation & ALLOCATED_EARLIER)
        account->earlier -= weight;
    else /* It has not survived the GC that frees it. */
        account->freed_by_age[age_at(tally->gcs - 1, allocation)] += weight;
}

static uint32_t retire_sample(struct tally *tally, const struct live_entry *entry)
{
    uint32_t index = entry->owner & ~OWNER_IS_SAMPLE;
    struct sample *sample = &tally->samples.items[index];
    debit(tally, &tally->stacks.items[sample->stack].account, entry->allocation, sample->weight);
    sample->weight = tally->unused_sample;
    tally->unused_sample = index + 1;
    return sample->row;
}

static inline void retire(struct tally *tally, struct region *region, struct live_entry *entry,
                          uint64_t address)
{
    uint32_t row = entry->owner & OWNER_IS_SAMPLE ? retire_sample(tally, entry) : entry->owner;
    struct account *account = &tally->rows.items[row];
    debit(tally, account, entry->allocation, 1);
    tally->resident_bytes -= account->slot_size;
    tally->facts.live--;
    entry->owner = 0;
    region->live--;
    unfollow(tally, address);
}

/* Ruby 3.1's compactor overwrites dead objects unannounced, and a free can have been dropped. */
static void retire_unannounced(struct tally *tally, struct region *region, struct live_entry *entry)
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
            retire_unannounced(tally, *region, &(*region)->entries[i]);
    return live_make_region(&tally->live, address, slot_size, region);
}

static inline struct error *vacate_slot(struct tally *tally, uint64_t address, uint32_t slot_size,
                                        struct region **region)
{
    *region = live_region(&tally->live, address);
    if (!*region || (*region)->slot_size != slot_size || !region_has_slot(*region, address))
        TRY(renew_region(tally, address, slot_size, region));
    struct live_entry *entry = region_entry(*region, address);
    if (entry->owner)
        retire_unannounced(tally, *region, entry);
    return NULL;
}

/* How many allocations from the first on go to an empty slot of a recent region. From Ruby 3.2 they
 * alternate between regions, so a loop for each region would mostly be mispredicted. */
static size_t count_ordinary_allocations(struct tally *tally, const uint32_t *rows,
                                         const uint64_t *words, size_t count)
{
    struct account *accounts = tally->rows.items;
    uint32_t allocation = tally->gcs & ~ALLOCATED_EARLIER, peak_serial = tally->peak_serial;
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
        *entry = (struct live_entry){row, allocation};
        keep_peak(peak_serial, account);
        account->allocated++;
        region->live++;
    }
    tally->resident_bytes += bytes;
    return done;
}

struct error *count_allocations(void *context, unsigned lane, const uint64_t *words, size_t count)
{
    struct tally *tally = context;
    const uint32_t *rows = tally->lanes[lane].rows;
    for (size_t i = 0, done; i < count; i += done) {
        uint32_t row = rows ? rows[(words[i] >> RING_ADDRESS_BITS) % RING_ID_LIMIT] : 0;
        if (!row)
            return error_new("the ring is damaged (an object has no site), so something in the "
                             "process has overwritten it");
        struct region *region;
        TRY(vacate_slot(tally, words[i] & RING_ADDRESS_MASK, tally->rows.items[row].slot_size,
                        &region));
        done = count_ordinary_allocations(tally, rows, words + i, count - i);
        tally->facts.live += done;
        tally->facts.allocations += done;
    }
    return NULL;
}

void note_peak(struct tally *tally)
{
    if (tally->resident_bytes > tally->peak_bytes) {
        tally->peak_bytes = tally->resident_bytes;
        tally->peak_serial++;
        tally->facts.peak_at = tally->now;
    }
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

/* How many frees from the first on are in this region, which the first is. */
static size_t count_frees_in(struct tally *tally, struct region *region, const uint64_t *words,
                             size_t count)
{
    const struct region shape = *region;
    struct account *accounts = tally->rows.items;
    uint32_t peak_serial = tally->peak_serial, young_count = 0;
    /* Most objects die in their first GC, have no stack, and leave nothing to undo. */
    uint32_t young = tally->sample_rate == 1 ? (tally->gcs - 1) & ~ALLOCATED_EARLIER : UINT32_MAX;
    uint64_t bytes = 0;
    size_t done = 0;
    do {
        struct live_entry *entry = &region->entries[slot_of(&shape, words[done])];
        if ((int32_t)entry->owner > 0 && entry->allocation == young) {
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
    tally->resident_bytes -= bytes;
    return done;
}

struct error *count_frees(void *context, const uint64_t *words, size_t count)
{
    struct tally *tally = context;
    note_peak(tally);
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
    TRY(vacate_slot(tally, to, slot_size, &region));
    *region_entry(region, to) = content;
    region->live++;
    return NULL;
}
