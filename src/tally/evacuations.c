/* With a sample rate, the owner of a block that leaves the transient heap is seldom followed. It
 * was allocated shortly before the GC, so a sampled object of that time stands in for it. Each is
 * as likely as the bytes that it has had evacuated, by what its slot says now. */
#include "memattach/base/scope.h"
#include "memattach/ruby/ruby.h"
#include "state.h"

#define GOLDEN_TURN 0x9e3779b9U /* of 2^32, which spreads the choices evenly */
/* An object from before the last GC counts only if no newer one has had anything evacuated. */
#define NEWER_FACTOR 64

static uint64_t chance_of(struct tally *tally, uint64_t address)
{
    const struct memory *memory = tally->blocks->namer.memory;
    const struct live_entry *entry = find_live(tally, address);
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!entry)
        return 0;
    bool is_new = age_at(tally->gcs, entry->generation) <= 1;
    uint64_t chance = is_new; /* which is all that is known once the process has ended */
    if (memory && memory_read(memory, address, slot, sizeof(slot)))
        chance = ruby_evacuated_bytes(&tally->layout, slot) * (is_new ? NEWER_FACTOR : 1);
    return chance * weight_of_row(tally, row_of(&tally->tables, *entry));
}

static void sum_chances(struct tally *tally)
{
    struct recent_objects *recent = &tally->owned.recent;
    uint64_t sum = 0;
    for (size_t i = 0; i < RECENT_OBJECTS; i++)
        recent->sums[i] = sum += chance_of(tally, recent->addresses[i]);
    recent->summed_at = tally->now;
    recent->summed_gcs = tally->gcs;
}

uint32_t row_of_likely_owner(struct tally *tally)
{
    struct recent_objects *recent = &tally->owned.recent;
    if (recent->summed_at < tally->now || recent->summed_gcs != tally->gcs)
        sum_chances(tally);
    recent->turn += GOLDEN_TURN;
    uint64_t point = (uint64_t)((__uint128_t)recent->sums[RECENT_OBJECTS - 1] * recent->turn >> 32);
    for (size_t i = 0; i < RECENT_OBJECTS; i++) {
        const struct live_entry *entry =
            recent->sums[i] > point ? find_live(tally, recent->addresses[i]) : NULL;
        if (entry)
            return row_of(&tally->tables, *entry);
    }
    return 0;
}
