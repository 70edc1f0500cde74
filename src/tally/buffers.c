/* The bytes that live Strings and Arrays own outside their slots. The same pass counts the
 * survivors, which TALLY_SITES has no time for. */
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "state.h"

#include <string.h>

#define REGIONS_AT_A_TIME 64

static void add_to_pair(struct count_pairs *counts, uint32_t index, bool earlier, uint64_t bytes)
{
    size_t needed = 2 * (size_t)index + 2;
    if (needed > counts->count) {
        struct error *error = VEC_RESERVE(counts, needed);
        error_destroy(error);
        if (error)
            return;
        memset(counts->items + counts->count, 0, (needed - counts->count) * sizeof(bytes));
        counts->count = needed;
    }
    counts->items[needed - 2 + earlier] += bytes;
}

static void measure_region(struct tally *tally, const struct memory *memory,
                           const struct region *region)
{
    /* The last slot may reach into the next region. */
    uint64_t copy[(REGION_BYTES + SMALLEST_SLOT) / 8];
    size_t copied = SIZE_MAX;
    for (uint32_t i = 0; i < region->capacity; i++) {
        const struct live_entry *entry = &region->entries[i];
        if (!entry->owner)
            continue;
        uint32_t row = row_of(&tally->tables, *entry);
        const struct sample *sample = sample_of(&tally->tables, *entry);
        bool earlier = entry->generation & ALLOCATED_EARLIER;
        if (age_at(MAX(tally->gcs, tally->filled_gcs), entry->generation) >= SURVIVOR_AGE) {
            add_to_pair(&tally->row_survivors, row, earlier, 1);
            if (sample)
                add_to_pair(&tally->stack_survivors, sample->stack, earlier, sample->weight);
        }
        unsigned type = row_key_of(&tally->tables, row)->type;
        if (!ruby_type_has_buffer(&tally->layout, type))
            continue;
        if (copied == SIZE_MAX)
            copied = memory->read(memory, region->number << REGION_SHIFT, copy, sizeof(copy));
        size_t offset = region->first_slot + (size_t)i * region->slot_size;
        if (offset + SMALLEST_SLOT > copied || (copy[offset / 8] & TYPE_MASK) != type)
            continue;

        uint64_t bytes = ruby_buffer_bytes(&tally->layout, &copy[offset / 8]);
        add_to_pair(&tally->row_buffers, row, earlier, bytes);
        if (sample)
            add_to_pair(&tally->stack_buffers, sample->stack, earlier, bytes * sample->weight);
    }
}

bool tally_measure_buffers(struct tally *tally, const struct memory *memory, size_t *cursor)
{
    if (!*cursor) {
        tally->row_buffers.count = tally->stack_buffers.count = 0;
        tally->row_survivors.count = tally->stack_survivors.count = 0;
    }
    size_t end = MIN(*cursor + REGIONS_AT_A_TIME, tally->live.regions.count);
    for (; *cursor < end; ++*cursor) {
        const struct region *region = tally->live.regions.items[*cursor];
        if (region && region->live)
            measure_region(tally, memory, region);
    }
    return end < tally->live.regions.count;
}

struct error *tally_add_object(struct tally *tally, const struct ring_definition *definition,
                               const char *texts, uint64_t address, const uint64_t *slot)
{
    uint64_t allocation = (address & RING_ADDRESS_MASK) | (uint64_t)definition->id
                                                              << RING_ADDRESS_BITS;
    TRY(read_definition(tally, &tally->lanes[0], definition, texts, 0));
    TRY(count_allocations(tally, &tally->lanes[0], &allocation, 1));
    const struct live_entry *entry = find_live(tally, address);
    if (entry)
        add_to_pair(&tally->row_buffers, row_of(&tally->tables, *entry), false,
                    ruby_buffer_bytes(&tally->layout, slot));
    return NULL;
}
