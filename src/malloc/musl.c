/* From 1.2.1, musl keeps blocks of one size in groups, each of which is a mapping or a block of a
 * larger group. The groups' records fill a list of pages (src/malloc/mallocng/meta.h). The list's
 * head has no symbol, but its pages start with a secret that is also among libc's variables. */
#include "memattach/base/scope.h"
#include "walkers.h"

#define PAGE UINT64_C(4096)
#define UNIT UINT64_C(16)
#define VARIABLES_LIMIT (1 << 20)
/* meta_area_head is at most this many words after the secret in struct malloc_context. */
#define HEAD_DISTANCE 8

struct group_record {
    uint64_t previous, next, group;
    uint32_t available, freed; /* masks of blocks */
    uint64_t last_block : 5, is_freeable : 1, size_class : 6, mapped_pages : 52;
};

struct record_page {
    uint64_t secret, next, count;
    struct group_record records[(PAGE - 3 * sizeof(uint64_t)) / sizeof(struct group_record)];
};

static uint64_t block_bytes(const struct group_record *record)
{
    static const uint16_t units[] = {1,    2,    3,    4,    5,    6,    7,    8,    9,    10,
                                     12,   15,   18,   20,   25,   31,   36,   42,   50,   63,
                                     72,   84,   102,  127,  146,  170,  204,  255,  292,  340,
                                     409,  511,  584,  682,  818,  1023, 1169, 1364, 1637, 2047,
                                     2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};
    if (!record->last_block && record->mapped_pages)
        return record->mapped_pages * PAGE - UNIT;
    return record->size_class < COUNT_OF(units) ? units[record->size_class] * UNIT : 0;
}

/* The first page of records; 0 if there is none. */
static uint64_t find_records(const struct image *libc, struct resident_pages *pages,
                             uint64_t *secret)
{
    struct range variables = image_variables(libc);
    size_t count = (variables.end - variables.start) / 8;
    AUTO_FREE uint64_t *words = count * 8 <= VARIABLES_LIMIT ? calloc(count + 1, 8) : NULL;
    if (!words || !memory_read(&pages->memory, variables.start, words, count * 8))
        return 0;
    for (size_t head = 0; head < count; head++) {
        if (words[head] % PAGE || !resident_has(pages, words[head]) ||
            !memory_word(&pages->memory, words[head], secret))
            continue;
        /* The secret is random, so it is no address. */
        for (size_t back = 1;
             back <= MIN(head, HEAD_DISTANCE) && *secret && !maps_find(pages->maps, *secret);
             back++)
            if (words[head - back] == *secret)
                return words[head];
    }
    return 0;
}

static bool add_group(struct resident_pages *pages, const struct group_record *record,
                      struct malloc_usage *usage, uint64_t *all_bytes)
{
    uint64_t size = block_bytes(record);
    const struct mapping *mapping = maps_find(pages->maps, record->group);
    /* The first groups are in the spare ends of libraries' data. */
    if (!mapping || mapping->inode || record->mapped_pages >> 32)
        return true;
    if (record->mapped_pages) {
        struct range area = {record->group, record->group + record->mapped_pages * PAGE};
        *all_bytes += resident_bytes(pages, area.start, area.end);
        if (!usage_add_area(usage, area))
            return false;
    }
    for (unsigned i = 0; i <= record->last_block; i++) {
        struct range block = {record->group + UNIT + i * size,
                              record->group + UNIT + (i + 1) * size};
        if ((record->available | record->freed) >> i & 1)
            usage->free_bytes += resident_bytes(pages, block.start, block.end);
        else if (!usage_add_block(usage, block))
            return false;
    }
    return true;
}

bool musl_measure(const struct image *libc, struct resident_pages *pages,
                  struct malloc_usage *usage)
{
    struct record_page page;
    uint64_t secret = 0, all_bytes = 0, address = find_records(libc, pages, &secret);
    if (!address)
        return false;
    /* A list that loops ends at the deadline, or once it has more than the resident pages. */
    for (size_t left = pages->blocks.count * PAGES_AT_A_TIME; address; address = page.next) {
        if (!left-- || resident_is_late(pages) ||
            !memory_read(&pages->memory, address, &page, sizeof(page)) || page.secret != secret ||
            !usage_add_area(usage, (struct range){address, address + PAGE}))
            return false;
        all_bytes += resident_bytes(pages, address, address + PAGE);
        for (size_t i = 0; i < COUNT_OF(page.records); i++)
            if (!add_group(pages, &page.records[i], usage, &all_bytes))
                return false;
    }
    usage->free_bytes = MIN(usage->free_bytes, all_bytes);
    usage->used_bytes = all_bytes - usage->free_bytes;
    usage->arenas = 1;
    return true;
}
