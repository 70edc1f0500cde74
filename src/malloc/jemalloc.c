/* jemalloc 5 keeps its memory in extents: a slab of small blocks, one large block, or free pages. A
 * radix tree (rtree.h) maps the first page of each to its record (edata.h; before 5.3,
 * extent_structs.h). The tree's root has no symbol, so its leaves are recognised among the pointers
 * in the library's variables: a leaf's entry leads to a record that names that entry's own page. */
#include "memattach/base/scope.h"
#include "walkers.h"

/* jemalloc's own page, of 4, 16 or 64 kB, is chosen when it is built. Debian's has 64 kB on
 * aarch64, whatever the kernel's has. */
#define SMALLEST_PAGE_SHIFT 12
#define LARGEST_PAGE_SHIFT 16
/* Those above a page's are divided between the root and the leaves. */
#define TREE_ADDRESS_BITS 48
#define WORDS_A_READ (SMALLEST_PAGE_BYTES / 8)
#define ENTRIES_TO_RECOGNISE 8
#define LARGEST_EXTENT (UINT64_C(1) << 46)

/* A leaf's entry. */
#define ENTRY_SLAB 1
#define ENTRY_RECORD UINT64_C(0xffffffffffc0)
#define ENTRY_CLASS_SHIFT 48

/* A record's `e_bits`: the arena, some flags, the state, the size class and a slab's free blocks.
 */
#define ARENA_MASK 0xfff
#define BITS_SLAB 0x1000
#define CLASS_BITS 8
#define SMALLEST_BLOCK 8
#define SLAB_LIMIT_PAGES 4 /* smaller blocks than this are in slabs */
#define CLASS_LIMIT 64     /* which is above those, with any page */

/* jemalloc's own records are in blocks of this alignment (base.h). */
#define BASE_ALIGNMENT (UINT64_C(2) << 20)
/* The process runs meanwhile, so up to one slab in this many may disagree with its entry. */
#define DISAGREEING_DIVISOR 5

struct bits_layout {
    unsigned class_shift, state_bits;
};

/* From 5.3, from 5.1, and in 5.0. */
static const struct bits_layout layouts[] = {{20, 3}, {18, 2}, {17, 2}};

struct record {
    uint64_t bits, address, size;
};

struct base_block {
    uint64_t size, next;
    struct record unused; /* the space at its end */
};

struct extent {
    uint64_t entry;
    struct record record;
    uint64_t page; /* bytes */
};

struct extents VEC(struct extent);

/* A large block starts at a random place in its extent's first page, and the size has a serial
 * number in its low bits. */
static struct range range_of(const struct extent *extent)
{
    uint64_t start = extent->record.address / extent->page * extent->page;
    return (struct range){start, start + extent->record.size / extent->page * extent->page};
}

static uint64_t size_of(const struct extent *extent)
{
    return range_of(extent).end - range_of(extent).start;
}

static uint64_t leaf_entries(unsigned page_shift)
{
    return UINT64_C(1) << (TREE_ADDRESS_BITS - page_shift + 1) / 2;
}

/* False unless the entry, at that index of a leaf, is for the first page of its extent. */
static bool read_extent(struct resident_pages *pages, unsigned page_shift, uint64_t entry,
                        uint64_t index, struct extent *extent)
{
    struct record *record = &extent->record;
    uint64_t page = UINT64_C(1) << page_shift;
    extent->entry = entry;
    extent->page = page;
    return resident_has(pages, entry & ENTRY_RECORD) &&
           memory_read(&pages->memory, entry & ENTRY_RECORD, record, sizeof(*record)) &&
           record->address >= page && record->address <= ENTRY_RECORD &&
           record->address / page % leaf_entries(page_shift) == index && record->size >= page &&
           record->size < LARGEST_EXTENT;
}

/* Reads from `address` to the end of its page, and returns the count of words. They are 0 if the
 * page is not resident. */
static size_t read_words(struct resident_pages *pages, uint64_t address,
                         uint64_t words[WORDS_A_READ])
{
    size_t size = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
    if (!resident_has(pages, address) || !memory_read(&pages->memory, address, words, size))
        memset(words, 0, size);
    return size / 8;
}

/* Adds nothing if `leaf` is no leaf. False without memory or time. */
static bool read_leaf(struct resident_pages *pages, unsigned page_shift, uint64_t leaf,
                      struct extents *extents)
{
    uint64_t words[WORDS_A_READ], next_extent = 0, entries = leaf_entries(page_shift);
    unsigned misses = 0;
    for (uint64_t first = 0, count; first < entries; first += count) {
        count = MIN(read_words(pages, leaf + first * 8, words), entries - first);
        for (uint64_t index = MAX(first, next_extent); index < first + count; index++) {
            struct extent extent;
            if (!words[index - first] || index < next_extent)
                continue;
            if (read_extent(pages, page_shift, words[index - first], index, &extent)) {
                next_extent = index + extent.record.size / extent.page;
                if (!succeeded(VEC_PUSH(extents, extent)))
                    return false;
            } else if (!next_extent && ++misses == ENTRIES_TO_RECOGNISE) {
                return true;
            }
        }
        if (resident_is_late(pages))
            return false;
    }
    return true;
}

static bool find_extents(const struct image *library, struct resident_pages *pages,
                         unsigned page_shift, struct extents *extents)
{
    struct range variables = image_variables(library);
    uint64_t words[WORDS_A_READ];
    for (uint64_t at = variables.start, count; at < variables.end; at += count * 8) {
        count = read_words(pages, at, words);
        for (size_t i = 0; i < count && at + i * 8 < variables.end; i++) {
            const struct mapping *mapping =
                words[i] && words[i] % 8 == 0 ? maps_find(pages->maps, words[i]) : NULL;
            if (mapping && mapping_is_anonymous_data(mapping) &&
                !range_has(library->range, words[i]) &&
                !read_leaf(pages, page_shift, words[i], extents))
                return false;
        }
        if (resident_is_late(pages))
            return false;
    }
    return true;
}

static uint64_t class_of(const struct record *record, const struct bits_layout *layout)
{
    return record->bits >> layout->class_shift & ((1 << CLASS_BITS) - 1);
}

/* 8, then 16 to 64 in steps of 16, then four classes to each doubling. */
static uint64_t block_bytes(uint64_t class)
{
    if (class <= 4)
        return class ? 16 * class : SMALLEST_BLOCK;
    uint64_t step = UINT64_C(16) << (class - 5) / 4;
    return step * (5 + (class - 5) % 4);
}

/* A slab's entry repeats its class, and its blocks fill it exactly. */
static bool is_slab(const struct extent *extent, const struct bits_layout *layout)
{
    uint64_t class = class_of(&extent->record, layout);
    return extent->record.bits & BITS_SLAB && class == extent->entry >> ENTRY_CLASS_SHIFT &&
           class < CLASS_LIMIT && block_bytes(class) < SLAB_LIMIT_PAGES * extent->page &&
           size_of(extent) % block_bytes(class) == 0;
}

static bool is_in_use(const struct record *record, const struct bits_layout *layout)
{
    return !(record->bits >> (layout->class_shift - layout->state_bits) &
             ((1U << layout->state_bits) - 1));
}

static const struct bits_layout *choose_layout(const struct extents *extents)
{
    for (const struct bits_layout *layout = layouts; layout < layouts + COUNT_OF(layouts);
         layout++) {
        size_t slabs = 0, agreeing = 0;
        VEC_EACH (extent, extents) {
            /* The class 0 would agree with any layout, and a freed slab keeps its entry. */
            bool tells = extent->entry & ENTRY_SLAB && extent->entry >> ENTRY_CLASS_SHIFT &&
                         is_in_use(&extent->record, layout);
            slabs += tells;
            agreeing += tells && is_slab(extent, layout);
        }
        if (agreeing && slabs - agreeing <= slabs / DISAGREEING_DIVISOR)
            return layout;
    }
    return NULL;
}

/* Blocks are given out from the lowest on, so a slab's pages that are not resident have free ones.
 */
static uint64_t most_in_use(const struct extent *extent, const struct bits_layout *layout)
{
    const struct record *record = &extent->record;
    uint64_t size = size_of(extent);
    if (!is_in_use(record, layout))
        return 0;
    if (!is_slab(extent, layout))
        return size;
    uint64_t count_mask = 2 * extent->page / SMALLEST_BLOCK - 1; /* for a page of the smallest */
    uint64_t free_blocks = record->bits >> (layout->class_shift + CLASS_BITS) & count_mask;
    return EXCESS(size, free_blocks * block_bytes(class_of(record, layout)));
}

static int compare_extents(const void *left, const void *right)
{
    return COMPARE(((const struct extent *)left)->record.address,
                   ((const struct extent *)right)->record.address);
}

static bool add_extents(struct resident_pages *pages, const struct extents *extents,
                        const struct bits_layout *layout, struct malloc_usage *usage)
{
    bool has_arena[ARENA_MASK + 1] = {0};
    uint64_t reached = 0;
    VEC_EACH (extent, extents) {
        const struct record *record = &extent->record;
        struct range range = range_of(extent);
        /* Extents that were merged or split while they were read overlap. */
        range.start = MAX(range.start, reached);
        reached = range.end = MAX(range.end, reached);
        uint64_t bytes = resident_bytes(pages, range.start, range.end),
                 used = MIN(bytes, most_in_use(extent, layout));
        usage->used_bytes += used;
        usage->free_bytes += bytes - used;
        usage->arenas += !has_arena[record->bits & ARENA_MASK];
        has_arena[record->bits & ARENA_MASK] = true;
        if (!usage_add_area(usage, range) ||
            (used && !(record->bits & BITS_SLAB) &&
             !usage_add_block(usage, (struct range){MAX(record->address, range.start), range.end})))
            return false;
    }
    return true;
}

static bool add_base_blocks(struct resident_pages *pages, struct malloc_usage *usage)
{
    uint64_t reached = 0;
    VEC_EACH (block, &pages->blocks) {
        struct base_block base;
        uint64_t start = block->address;
        if (start < reached || !resident_has(pages, start) ||
            !memory_read(&pages->memory, start, &base, sizeof(base)) || !base.size ||
            base.size % BASE_ALIGNMENT || base.size >= LARGEST_EXTENT ||
            base.unused.address - start > base.size ||
            base.unused.address + base.unused.size != start + base.size)
            continue;
        reached = start + base.size;
        usage->used_bytes += resident_bytes(pages, start, reached);
        if (!usage_add_area(usage, (struct range){start, reached}))
            return false;
    }
    return true;
}

bool jemalloc_measure(const struct image *library, struct resident_pages *pages,
                      struct malloc_usage *usage)
{
    for (unsigned page_shift = SMALLEST_PAGE_SHIFT; page_shift <= LARGEST_PAGE_SHIFT;
         page_shift += 2) {
        AUTO(vec_deinit) struct extents extents = {0};
        if (!find_extents(library, pages, page_shift, &extents))
            return false;
        VEC_SORT(&extents, compare_extents);
        const struct bits_layout *layout = choose_layout(&extents);
        if (layout)
            return add_extents(pages, &extents, layout, usage) && add_base_blocks(pages, usage);
    }
    return false;
}
