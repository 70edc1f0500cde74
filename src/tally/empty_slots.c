/* Finds the sampled objects that have been swept, where no hook sees that. */
#include "memattach/base/scope.h"
#include "state.h"

#include <errno.h>

#define READS_AT_A_TIME 1000

static bool is_empty(const struct memory *memory, uint64_t address)
{
    uint64_t flags = 0;
    errno = 0;
    return memory_word(memory, address, &flags) ? !flags : errno == EFAULT;
}

void tally_free_empty_slots(struct tally *tally, const struct memory *memory, uint64_t gcs)
{
    uint32_t now = MAX(tally->gcs, (uint32_t)gcs);
    size_t reads = 0, count = tally->live.regions.count;
    for (size_t step = 0; step < count && reads < READS_AT_A_TIME; step++) {
        const struct region *region = tally->live.regions.items[tally->checked_regions++ % count];
        for (uint32_t i = 0; region && region->live && i < region->capacity; i++) {
            uint64_t address = (region->number << REGION_SHIFT) + region->first_slot +
                               (uint64_t)i * region->slot_size;
            /* A sample from after the last GC cannot be dead, and may not be written yet. */
            if (!region->entries[i].owner || !age_at(now, region->entries[i].generation))
                continue;
            reads++;
            if (is_empty(memory, address))
                error_destroy(count_frees(tally, &address, 1));
        }
    }
    live_trim(&tally->live);
}
