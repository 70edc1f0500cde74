/* The layout is that of malloc/malloc.c and malloc/arena.c in glibc. It changes now and then, so a
 * walk counts only if it agrees with malloc's own totals. The walk reads no page that is not
 * resident, which would bring it in. */
#include "fast_bins.h"
#include "memattach/base/scope.h"
#include "walkers.h"

#include <string.h>

#define CHUNK_ALIGNMENT 16
#define CHUNK_HEADER 16
#define LEAST_CHUNK 32
#define WINDOW_BYTES 0x40000
#define WINDOW_PAGES (WINDOW_BYTES / PAGE_BYTES)
/* This many valid chunk headers in a row are no coincidence. */
#define CONVINCING_CHUNKS 6
/* The process runs meanwhile, so a walk is repeated only if it is off by more than this plus 2%. */
#define SLACK_BYTES (1 << 20)
#define SLACK_DIVISOR 50
#define ATTEMPTS 4

enum chunk_flag {
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNK_FLAGS = 7,
};

struct heap_header {
    uint64_t arena, previous, size, protected_size;
};

struct walk {
    struct resident_pages *pages; /* what counts */
    int pagemap;                  /* what can be read by now */
    bool gave_up; /* at the deadline, for an unreadable pagemap, or without memory */
    struct malloc_usage *usage;
    uint64_t heap_bytes, mapped_bytes; /* as in struct malloc_counters */
    uint64_t lost_bytes;               /* resident in a heap, but in no chunk that was found */

    uint64_t window; /* its address */
    bool resident[WINDOW_BYTES / SMALLEST_PAGE_BYTES], copied[WINDOW_BYTES / SMALLEST_PAGE_BYTES];
    uint64_t words[WINDOW_BYTES / 8];
};

/* Moves the window over the address, and returns the page's index in it. */
static size_t look_at(struct walk *walk, uint64_t address)
{
    if (address - walk->window >= sizeof(walk->words)) {
        walk->window = address / sizeof(walk->words) * sizeof(walk->words);
        walk->gave_up |= resident_is_late(walk->pages);
        walk->gave_up |=
            !pages_find(walk->pagemap, walk->window, WINDOW_PAGES, PAGE_RESIDENT, walk->resident);
        memset(walk->copied, 0, sizeof(walk->copied));
    }
    return (address - walk->window) / PAGE_BYTES;
}

/* 0 if the page is not resident. */
static uint64_t word_at(struct walk *walk, uint64_t address)
{
    size_t page = look_at(walk, address), end = page;
    if (!walk->resident[page])
        return 0;
    while (end < WINDOW_PAGES && walk->resident[end] && !walk->copied[end])
        walk->copied[end++] = true;
    if (end > page) {
        uint8_t *bytes = (uint8_t *)walk->words + page * PAGE_BYTES;
        size_t wanted = (end - page) * PAGE_BYTES;
        const struct memory *memory = &walk->pages->memory;
        size_t count = memory->read(memory, walk->window + page * PAGE_BYTES, bytes, wanted);
        memset(bytes + count, 0, wanted - count);
    }
    return walk->words[(address - walk->window) / 8];
}

/* 0 if no chunk can start there. */
static uint64_t chunk_size(struct walk *walk, uint64_t chunk, uint64_t end)
{
    uint64_t word = word_at(walk, chunk + 8), size = word & ~(uint64_t)CHUNK_FLAGS;
    bool valid = !(word & IS_MAPPED) && size >= LEAST_CHUNK && size % CHUNK_ALIGNMENT == 0 &&
                 size <= end - chunk;
    return valid ? size : 0;
}

static bool starts_chain(struct walk *walk, uint64_t chunk, uint64_t end)
{
    for (int count = 0; count < CONVINCING_CHUNKS && chunk < end; count++) {
        uint64_t size = chunk_size(walk, chunk, end);
        if (!size)
            return false;
        chunk += size;
    }
    return true;
}

/* A chunk may be merged or split as we pass. The walk then looks for the next that it can trust,
 * and counts what lies between as used. */
static void walk_heap(struct walk *walk, struct range heap)
{
    bool lost = true;
    walk->heap_bytes += heap.end - heap.start;
    walk->gave_up |= !usage_add_area(walk->usage, heap);
    for (uint64_t chunk = heap.start; chunk < heap.end && !walk->gave_up;) {
        uint64_t size =
            !lost || starts_chain(walk, chunk, heap.end) ? chunk_size(walk, chunk, heap.end) : 0;
        lost = !size;
        if (lost)
            size = walk->resident[look_at(walk, chunk)] ? CHUNK_ALIGNMENT
                                                        : PAGE_BYTES - chunk % PAGE_BYTES;
        uint64_t next = chunk + size, bytes = resident_bytes(walk->pages, chunk, next);
        /* The last chunk is the free top chunk, and a free chunk's size is repeated at its end. */
        bool is_free =
            !lost && (next == heap.end || (word_at(walk, next) == size &&
                                           !(word_at(walk, next + 8) & PREVIOUS_IN_USE)));
        *(is_free ? &walk->usage->free_bytes : &walk->usage->used_bytes) += bytes;
        if (!is_free && size >= MALLOC_LARGE_BYTES)
            walk->gave_up |= !usage_add_block(
                walk->usage, (struct range){chunk + CHUNK_HEADER, next + CHUNK_HEADER});
        walk->lost_bytes += lost ? bytes : 0;
        chunk = next;
    }
}

/* Walks a non-main arena's heap at `address`, and returns its length; 0 if none starts there. */
static uint64_t heap_at(struct walk *walk, uint64_t address, uint64_t end)
{
    struct heap_header header;
    if (address % GLIBC_HEAP_ALIGNMENT || !walk->resident[look_at(walk, address)] ||
        !memory_read(&walk->pages->memory, address, &header, sizeof(header)) || !header.arena ||
        header.arena % GLIBC_HEAP_ALIGNMENT > PAGE_BYTES ||
        header.previous % GLIBC_HEAP_ALIGNMENT || !header.size || header.size % PAGE_BYTES ||
        header.size > header.protected_size || header.protected_size > GLIBC_HEAP_ALIGNMENT)
        return 0;
    struct range heap = {address, MIN(address + header.size, end)};
    walk_heap(walk, heap);
    return heap.end - heap.start;
}

/* The length of the mmapped chunk that starts at `address`, or 0. From glibc 2.43 the chunk's size
 * leaves out a last header. An aligned chunk starts further in, but this header stays. */
static uint64_t mapped_chunk_at(struct walk *walk, uint64_t address, uint64_t end)
{
    uint64_t header[2];
    if (!walk->resident[look_at(walk, address)] ||
        !memory_read(&walk->pages->memory, address, header, sizeof(header)) || header[0] ||
        (header[1] & CHUNK_FLAGS) != IS_MAPPED)
        return 0;
    uint64_t size = header[1] - IS_MAPPED;
    size += size % PAGE_BYTES ? CHUNK_HEADER : 0;
    if (size % PAGE_BYTES || size > end - address)
        return 0;
    walk->mapped_bytes += size;
    walk->usage->used_bytes += resident_bytes(walk->pages, address, address + size);
    walk->gave_up |=
        !usage_add_area(walk->usage, (struct range){address, address + size}) ||
        !usage_add_block(walk->usage, (struct range){address + CHUNK_HEADER, address + size});
    return size;
}

static void walk_anonymous(struct walk *walk, struct range area)
{
    for (uint64_t at = area.start; at < area.end && !walk->gave_up;) {
        uint64_t size = heap_at(walk, at, area.end);
        size = size ? size : mapped_chunk_at(walk, at, area.end);
        at += MAX(size, PAGE_BYTES);
    }
}

static bool may_be_from_malloc(const struct mapping *mapping)
{
    return mapping_is_anonymous_data(mapping) &&
           (!*mapping->name || !strncmp(mapping->name, "[anon: glibc", strlen("[anon: glibc")));
}

/* A fork, madvise or mlock can split one heap or chunk into several mappings. */
static void walk_mappings(struct walk *walk, const struct maps *maps)
{
    struct range area = {0};
    VEC_EACH (mapping, &maps->list) {
        if (!may_be_from_malloc(mapping))
            continue;
        if (mapping->start != area.end) {
            walk_anonymous(walk, area);
            area.start = mapping->start;
        }
        area.end = mapping->end;
    }
    walk_anonymous(walk, area);
}

static struct range find_brk_area(const struct maps *maps)
{
    struct range area = {0};
    VEC_EACH (mapping, &maps->list)
        if (!strcmp(mapping->name, "[heap]"))
            area = (struct range){area.start ? area.start : mapping->start, mapping->end};
    return area;
}

static uint64_t distance_outside(uint64_t found, uint64_t before, uint64_t after)
{
    uint64_t low = MIN(before, after), high = MAX(before, after);
    return found < low ? low - found : found > high ? found - high : 0;
}

/* False unless the walk accounts for what malloc says that it has. */
static bool walk_and_check(struct walk *walk, const struct image *libc)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct malloc_counters before, after;
    error_destroy(maps_read(&maps, walk->pages->pid));
    struct range brk_area = find_brk_area(&maps);
    if (!malloc_counters_read(libc, brk_area, &before))
        return false;

    malloc_usage_deinit(walk->usage);
    *walk->usage = (struct malloc_usage){.arenas = before.arenas};
    walk->heap_bytes = walk->mapped_bytes = walk->lost_bytes = 0;
    walk->window = UINT64_C(1) << 63;
    walk_heap(walk, (struct range){before.main_heap_start, brk_area.end});
    walk_mappings(walk, &maps);
    if (walk->gave_up || !malloc_counters_read(libc, brk_area, &after))
        return false;

    uint64_t slack =
        SLACK_BYTES + (walk->usage->used_bytes + walk->usage->free_bytes) / SLACK_DIVISOR;
    return walk->lost_bytes <= slack &&
           distance_outside(walk->heap_bytes, before.heap_bytes, after.heap_bytes) <= slack &&
           distance_outside(walk->mapped_bytes, before.mapped_bytes, after.mapped_bytes) <= slack &&
           count_fast_bins(walk->pages, &after, walk->usage);
}

bool glibc_measure(const struct image *libc, struct resident_pages *pages,
                   struct malloc_usage *usage)
{
    AUTO_FREE struct walk *walk = calloc(1, sizeof(*walk));
    AUTO_CLOSE int pagemap = pages_open(pages->pid);
    if (!walk)
        return false;
    walk->pages = pages;
    walk->pagemap = pagemap;
    walk->usage = usage;
    for (int attempt = 0; attempt < ATTEMPTS && !walk->gave_up; attempt++)
        if (walk_and_check(walk, libc))
            return true;
    return false;
}
