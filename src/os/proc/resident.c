#include "memattach/os/proc/resident.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/os/proc/process.h"

#include <fcntl.h>

#define BLOCK_BYTES (PAGES_AT_A_TIME * PAGE_BYTES)
/* A mapping may have grown by this many pages since its RSS was read. */
#define GROWTH_PAGES 64
#define ZERO_SAMPLE_BYTES 512

enum page_state {
    STATE_ABSENT,
    STATE_CLAIMED, /* or the kernel's page of zeros */
    STATE_EXCLUSIVE,
    STATE_SHARED,
};

/* Unlike process_vm_readv, this file would also read a device's memory, which is mapped shared. */
static size_t read_unpinned(const struct memory *memory, uint64_t address, void *buffer,
                            size_t size)
{
    const struct resident_pages *pages = (const struct resident_pages *)memory;
    const struct mapping *mapping = maps_find(pages->maps, address);
    if (address > INT64_MAX || (mapping && mapping->shared))
        return 0;
    ssize_t count = pread(pages->mem, buffer, size, (off_t)address);
    return count < 0 ? 0 : (size_t)count;
}

/* The first block that ends after `address`, or null. */
static struct page_block *block_from(struct resident_pages *pages, uint64_t address)
{
    struct page_block *blocks = pages->blocks.items;
    size_t low = 0, high = pages->blocks.count;
    if (pages->latest < high && address - blocks[pages->latest].address < BLOCK_BYTES)
        return &blocks[pages->latest];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].address + BLOCK_BYTES <= address)
            low = middle + 1;
        else
            high = middle;
    }
    pages->latest = low;
    return low < pages->blocks.count ? &blocks[low] : NULL;
}

/* Moves `address` on to the first unclaimed page before `end`, unless it is in one. Null if there
 * is none. */
static uint8_t *find_unclaimed(struct resident_pages *pages, uint64_t *address, uint64_t end)
{
    const uint64_t page_bytes = PAGE_BYTES;
    for (struct page_block *block; *address < end && (block = block_from(pages, *address));) {
        *address = MAX(*address, block->address);
        for (size_t page = (*address - block->address) / page_bytes;
             page < PAGES_AT_A_TIME && *address < end;) {
            if (block->states[page] > STATE_CLAIMED)
                return &block->states[page];
            *address = block->address + ++page * page_bytes;
        }
    }
    return NULL;
}

/* A page that was read but never written is the kernel's page of zeros. The page map shows it as
 * resident and shared, but RSS does not count it. */
static void drop_zero_pages(struct resident_pages *pages, const struct mapping *mapping,
                            uint64_t surplus)
{
    static const uint8_t zeros[ZERO_SAMPLE_BYTES];
    uint8_t sample[ZERO_SAMPLE_BYTES], *state;
    for (uint64_t at = mapping->start;
         surplus && !resident_is_late(pages) && (state = find_unclaimed(pages, &at, mapping->end));
         at += PAGE_BYTES) {
        if (*state == STATE_SHARED && memory_read(&pages->memory, at, sample, sizeof(sample)) &&
            !memcmp(sample, zeros, sizeof(zeros))) {
            *state = STATE_CLAIMED;
            surplus--;
        }
    }
}

static struct error *add_page(struct resident_pages *pages, uint64_t address, enum page_state state)
{
    uint64_t start = address / BLOCK_BYTES * BLOCK_BYTES;
    if (!pages->blocks.count || pages->blocks.items[pages->blocks.count - 1].address != start)
        TRY(VEC_PUSH(&pages->blocks, (struct page_block){.address = start}));
    pages->blocks.items[pages->blocks.count - 1].states[(address - start) / PAGE_BYTES] =
        (uint8_t)state;
    return NULL;
}

static struct error *add_mapping(struct resident_pages *pages, int pagemap,
                                 const struct mapping *mapping)
{
    uint64_t entries[PAGES_AT_A_TIME], expected = mapping->usage.resident / PAGE_BYTES, found = 0,
                                       exclusive = 0;
    /* It stops early because a vast reservation often has pages only at its start. */
    for (uint64_t at = mapping->start; at < mapping->end && exclusive < expected;
         at += BLOCK_BYTES) {
        size_t count = MIN(mapping->end - at, BLOCK_BYTES) / PAGE_BYTES;
        if (resident_is_late(pages) || !pages_read(pagemap, at, count, entries))
            return error_new("its page map cannot be read in time");
        for (size_t i = 0; i < count; i++) {
            if (!(entries[i] & PAGE_RESIDENT))
                continue;
            bool is_exclusive = entries[i] & PAGE_EXCLUSIVE;
            TRY(add_page(pages, at + i * PAGE_BYTES,
                         is_exclusive ? STATE_EXCLUSIVE : STATE_SHARED));
            exclusive += is_exclusive;
            found++;
        }
    }
    if (found > expected + GROWTH_PAGES)
        drop_zero_pages(pages, mapping, found - expected);
    return NULL;
}

bool mapping_is_anonymous_data(const struct mapping *mapping)
{
    return mapping->writable && !mapping->shared && !mapping->inode;
}

struct error *resident_init(struct resident_pages *pages, pid_t pid, const struct maps *maps,
                            double deadline)
{
    AUTO_CLOSE int pagemap = pages_open(pid);
    int mem = open(proc_path(pid, "mem").text, O_RDONLY | O_CLOEXEC);
    if (mem < 0)
        return error_system("cannot open its memory");
    *pages = (struct resident_pages){{read_unpinned}, pid, mem, maps, deadline, {0}, 0};
    VEC_EACH (mapping, &maps->list)
        if (mapping_is_anonymous_data(mapping))
            TRY(add_mapping(pages, pagemap, mapping));
    return NULL;
}

void resident_deinit(struct resident_pages *pages)
{
    if (pages->pid)
        close(pages->mem);
    vec_deinit(&pages->blocks);
}

bool resident_is_late(const struct resident_pages *pages)
{
    return clock_now() > pages->deadline;
}

bool resident_has(struct resident_pages *pages, uint64_t address)
{
    const struct page_block *block = block_from(pages, address);
    return block && address >= block->address &&
           block->states[(address - block->address) / PAGE_BYTES];
}

uint64_t resident_next(struct resident_pages *pages, uint64_t start, uint64_t end)
{
    return find_unclaimed(pages, &start, end) ? start : end;
}

uint64_t resident_bytes(struct resident_pages *pages, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    while (find_unclaimed(pages, &start, end)) {
        uint64_t next = MIN(end, (start | (PAGE_BYTES - 1)) + 1);
        bytes += next - start;
        start = next;
    }
    return bytes;
}

uint64_t resident_claim(struct resident_pages *pages, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    for (uint8_t *state; (state = find_unclaimed(pages, &start, end)); bytes += PAGE_BYTES)
        *state = STATE_CLAIMED;
    return bytes;
}
