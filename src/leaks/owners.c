#include "owners.h"
#include "memattach/base/scope.h"

#define WINDOW_BYTES 16384
#define HEADER_BYTES 16        /* an object's flags and class */
#define POINTER_SLOT_BYTES 160 /* a larger slot has no pointers to blocks beyond this */
#define MOST_SCANNED_BYTES (UINT64_C(4) << 20)
/* A library may keep a pointer past a header of its own, or to the first aligned address. */
#define MOST_OFFSET 4096
#define GENERATION_SLACK 2 /* a block has the GC count of when it was read, not allocated */
#define FILTER_BITS 22
#define HEAP_PAGE_ALIGNMENT 16384

struct scan {
    struct owners *owners;
    const struct live_items *blocks;
    struct resident_pages *pages;
    uint8_t *filter;            /* a bit for each MOST_OFFSET bytes that a pointer may lead into */
    struct VEC(uint32_t) found; /* blocks that have been claimed, and are yet to be scanned */
    uint64_t window_start;
    size_t window_size;
    uint64_t window[WINDOW_BYTES / 8];
};

static void scan_deinit(struct scan *scan)
{
    free(scan->filter);
    vec_deinit(&scan->found);
}

/* For any struct that starts with its address. */
static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_indexes(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static size_t filter_bit(uint64_t address)
{
    return address / MOST_OFFSET * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FILTER_BITS);
}

static bool is_heap_page(const struct live_item *block)
{
    return block->address % HEAP_PAGE_ALIGNMENT == 0 && block->size > HEAP_PAGE_ALIGNMENT - 64 &&
           block->size <= 4 * HEAP_PAGE_ALIGNMENT;
}

static struct error *index_blocks(struct scan *scan, const struct live_list *list,
                                  const struct ruby *ruby)
{
    TRY(ALLOCATE(scan->owners->claims, list->blocks.count));
    TRY(ALLOCATE(scan->filter, (1 << FILTER_BITS) / 8));
    VEC_EACH (block, &list->blocks) {
        if (is_heap_page(block) && strstr(ruby->path, list->sites.items[block->site].library)) {
            scan->owners->claims[block - list->blocks.items].ownership = OWNED_AS_HEAP_PAGE;
            continue;
        }
        size_t bits[] = {filter_bit(block->address),
                         filter_bit(block->address + MIN(block->size, MOST_OFFSET))};
        for (size_t i = 0; i < COUNT_OF(bits); i++)
            scan->filter[bits[i] / 8] |= (uint8_t)(1 << bits[i] % 8);
    }
    return NULL;
}

static const struct live_item *block_at(const struct scan *scan, uint64_t pointer)
{
    size_t bit = filter_bit(pointer), low = 0;
    if (!pointer || pointer % 8 || !(scan->filter[bit / 8] >> bit % 8 & 1))
        return NULL;
    for (size_t high = scan->blocks->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (scan->blocks->items[middle].address <= pointer)
            low = middle + 1;
        else
            high = middle;
    }
    const struct live_item *block = low ? &scan->blocks->items[low - 1] : NULL;
    return block && pointer - block->address < MIN(MAX(block->size, 1), MOST_OFFSET) ? block : NULL;
}

/* A pointer from an object's slot is proof. One from its blocks may be stale, or lead into a list
 * of a library's own, so it does not count for a block that is older than the object. Nor does it
 * for what a living wrapper gathers later, which a snapshot cannot see grow. */
static bool may_own(const struct owner *owner, const struct live_item *block, bool is_in_slot)
{
    bool is_older = block->generation + GENERATION_SLACK < owner->generation;
    bool is_later = block->generation > owner->generation + GENERATION_SLACK;
    return is_in_slot || !(is_older || (is_later && owner->is_wrapper && owner->node != HEAP_NONE));
}

/* A page that is not resident has no pointer to a new block, and reading it would bring it in. */
static uint64_t word_at(struct scan *scan, uint64_t address)
{
    if (address - scan->window_start >= scan->window_size) {
        uint64_t start = address / SMALLEST_PAGE_BYTES * SMALLEST_PAGE_BYTES, size = 0;
        while (size < WINDOW_BYTES && resident_has(scan->pages, start + size))
            size += SMALLEST_PAGE_BYTES;
        scan->window_start = start;
        scan->window_size = size ? size : SMALLEST_PAGE_BYTES;
        if (!size || !memory_read(&scan->pages->memory, start, scan->window, size))
            memset(scan->window, 0, scan->window_size);
    }
    return scan->window[(address - scan->window_start) / 8];
}

static struct error *scan_words(struct scan *scan, uint64_t start, uint64_t end, struct claim claim,
                                bool is_in_slot)
{
    const struct owner *owner = &scan->owners->objects.items[claim.owner];
    for (uint64_t at = ROUND_UP(start, 8); at + 8 <= end; at += 8) {
        const struct live_item *block = block_at(scan, word_at(scan, at));
        uint32_t index = block ? (uint32_t)(block - scan->blocks->items) : 0;
        if (!block || scan->owners->claims[index].ownership != OWNED_BY_NONE ||
            !may_own(owner, block, is_in_slot))
            continue;
        scan->owners->claims[index] = claim;
        if (!owner->is_buffer)
            TRY(VEC_PUSH(&scan->found, index));
    }
    return NULL;
}

/* Breadth first, so that a block goes to the nearest object. Each level is read in the order of its
 * addresses, which takes far fewer system calls. */
static struct error *claim_blocks(struct scan *scan, enum ownership ownership, bool has_snapshot)
{
    VEC_EACH (owner, &scan->owners->objects) {
        bool is_dead = has_snapshot && owner->node == HEAP_NONE;
        struct claim claim = {ownership, (uint32_t)(owner - scan->owners->objects.items)};
        uint64_t size =
            owner->is_buffer ? SMALLEST_SLOT : MIN(owner->slot_size, POINTER_SLOT_BYTES);
        if (is_dead == (ownership == OWNED_BY_DEAD))
            TRY(scan_words(scan, owner->address + HEADER_BYTES, owner->address + size, claim,
                           true));
    }
    while (scan->found.count) {
        AUTO(vec_deinit) __typeof__(scan->found) level = {0};
        SWAP(level, scan->found);
        VEC_SORT(&level, compare_indexes);
        VEC_EACH (index, &level) {
            const struct live_item *block = &scan->blocks->items[*index];
            TRY(scan_words(scan, block->address,
                           block->address + MIN(block->size, MOST_SCANNED_BYTES),
                           scan->owners->claims[*index], false));
        }
    }
    return NULL;
}

static struct error *list_new_objects(struct owners *owners, const struct live_list *list,
                                      const struct ruby *ruby)
{
    VEC_EACH (object, &list->objects) {
        unsigned type = list->sites.items[object->site].type;
        TRY(VEC_PUSH(&owners->objects,
                     (struct owner){object->address, HEAP_NONE, object->site, object->generation,
                                    (uint16_t)object->size,
                                    ruby_type_has_buffer(&ruby->layout, type), type == TYPE_DATA}));
    }
    VEC_SORT(&owners->objects, compare_addresses);
    return NULL;
}

/* Gives the new objects their nodes, and adds the older ones that may have a block. */
static struct error *add_nodes(struct owners *owners, const struct heap *heap,
                               const struct ruby *ruby)
{
    size_t new_count = owners->objects.count;
    for (uint32_t i = 0; i < heap->root; i++) {
        const struct heap_node *node = &heap->nodes.items[i];
        enum heap_type type = heap_kind_of(heap, i)->type;
        bool is_buffer = type == HEAP_STRING || type == HEAP_ARRAY;
        if (node->site != HEAP_NONE) {
            struct owner *owner = new_count ? bsearch(&node->address, owners->objects.items,
                                                      new_count, sizeof(*owner), compare_addresses)
                                            : NULL;
            if (owner)
                owner->node = i;
        } else if (node->address && (node->bytes > SMALLEST_SLOT || type == HEAP_DATA)) {
            uint64_t slot_size = ruby->layout.slots_vary ? node->bytes : SMALLEST_SLOT;
            TRY(VEC_PUSH(
                &owners->objects,
                (struct owner){node->address, i, HEAP_NONE, 0,
                               (uint16_t)MAX(MIN(slot_size, POINTER_SLOT_BYTES), SMALLEST_SLOT),
                               is_buffer, type == HEAP_DATA}));
        }
    }
    if (owners->objects.count > new_count)
        qsort(owners->objects.items + new_count, owners->objects.count - new_count,
              sizeof(struct owner), compare_addresses);
    return NULL;
}

struct error *owners_init(struct owners *owners, struct live_list *list, const struct heap *heap,
                          const struct ruby *ruby, struct resident_pages *pages)
{
    AUTO(scan_deinit) struct scan scan = {owners, &list->blocks, .pages = pages};
    VEC_SORT(&list->blocks, compare_addresses);
    TRY(index_blocks(&scan, list, ruby));
    TRY(list_new_objects(owners, list, ruby));
    if (heap)
        TRY(add_nodes(owners, heap, ruby));
    if (!list->blocks.count)
        return NULL;
    TRY(claim_blocks(&scan, OWNED_BY_REACHABLE, heap));
    return claim_blocks(&scan, OWNED_BY_DEAD, heap);
}

void owners_deinit(struct owners *owners)
{
    vec_deinit(&owners->objects);
    free(owners->claims);
}
