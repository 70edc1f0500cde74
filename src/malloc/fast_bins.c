#include "fast_bins.h"
#include "memattach/base/scope.h"

#define FAST_BINS 10
#define LEAST_CHUNK 32
#define CHUNK_ALIGNMENT 16
#define SIZE_FIELD 8
#define LINK_FIELD 16
/* From glibc 2.32, a link is stored XORed with its own address, shifted by this. */
#define LINK_SHIFT 12
#define CACHED_PAGES 256

/* The chunks of a list are mostly near each other. */
struct reader {
    struct resident_pages *pages;
    bool is_late;
    uint64_t addresses[CACHED_PAGES];
    uint64_t words[CACHED_PAGES][SMALLEST_PAGE_BYTES / 8];
};

/* 0 if the page is not resident. */
static uint64_t word_at(struct reader *reader, uint64_t address)
{
    uint64_t page = address - address % SMALLEST_PAGE_BYTES,
             index = page / SMALLEST_PAGE_BYTES % CACHED_PAGES;
    if (!resident_has(reader->pages, address))
        return 0;
    if (reader->addresses[index] != page) {
        reader->is_late |= resident_is_late(reader->pages);
        reader->addresses[index] = page;
        if (!memory_read(&reader->pages->memory, page, reader->words[index], SMALLEST_PAGE_BYTES))
            memset(reader->words[index], 0, SMALLEST_PAGE_BYTES);
    }
    return reader->words[index][address % SMALLEST_PAGE_BYTES / 8];
}

static bool is_chunk(struct reader *reader, uint64_t chunk, uint64_t size)
{
    return chunk % CHUNK_ALIGNMENT == 0 && word_at(reader, chunk + SIZE_FIELD) / 8 == size / 8;
}

/* The process may change the list meanwhile. The walk ends at what is no chunk of that size, or on
 * a loop, which it notices by coming back to a chunk that it has marked (Brent's method). */
static uint64_t list_bytes(struct reader *reader, uint64_t chunk, uint64_t size)
{
    uint64_t bytes = 0, marked = 0;
    for (uint64_t count = 1; chunk != marked && !reader->is_late && is_chunk(reader, chunk, size);
         count++) {
        bytes += resident_bytes(reader->pages, chunk, chunk + size);
        marked = count & (count - 1) ? marked : chunk;
        uint64_t link = word_at(reader, chunk + LINK_FIELD),
                 revealed = link ^ (chunk + LINK_FIELD) >> LINK_SHIFT;
        chunk = is_chunk(reader, revealed, size) ? revealed : link;
    }
    return bytes;
}

bool count_fast_bins(struct resident_pages *pages, const struct malloc_counters *counters,
                     struct malloc_usage *usage)
{
    const struct arena_layout *layout = counters->layout;
    if (!layout->fast_bins)
        return true;
    AUTO_FREE struct reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return false;
    reader->pages = pages;
    uint64_t arena = counters->main_arena, heads[FAST_BINS];
    for (uint32_t left = counters->arenas;
         left && memory_read(&pages->memory, arena + layout->fast_bins, heads, sizeof(heads));
         left--) {
        for (uint64_t bin = 0; bin < FAST_BINS; bin++) {
            uint64_t bytes = list_bytes(reader, heads[bin], LEAST_CHUNK + bin * CHUNK_ALIGNMENT);
            bytes = MIN(bytes, usage->used_bytes);
            usage->used_bytes -= bytes;
            usage->free_bytes += bytes;
        }
        if (!memory_word(&pages->memory, arena + layout->next, &arena))
            break;
    }
    return !reader->is_late;
}
