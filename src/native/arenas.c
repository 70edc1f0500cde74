/* The layout is that of malloc/malloc.c and malloc/arena.c in glibc. Pages that are not resident
 * are never read, which would bring them in. */
#include "memattach/native/arenas.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/elf/image.h"
#include "memattach/proc/pages.h"

#include <string.h>

#define HEAP_ALIGNMENT (UINT64_C(64) << 20) /* HEAP_MAX_SIZE */
#define CHUNK_ALIGNMENT 16
#define LEAST_CHUNK 32
#define WINDOW_PAGES 64
/* So many chunks in a row are no chance. */
#define CONVINCING_CHUNKS 6

enum chunk_flag {
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNK_FLAGS = 7,
};

struct heap_header {
    uint64_t arena, previous, size, protected_size;
};

struct walk {
    const struct process *process;
    int pagemap;
    double deadline;
    bool late;
    struct arena_usage *usage;

    uint64_t window; /* its address */
    bool resident[WINDOW_PAGES], copied[WINDOW_PAGES];
    uint64_t words[WINDOW_PAGES * PAGE_BYTES / 8];
};

/* The page's place in the window. */
static size_t look_at(struct walk *walk, uint64_t address)
{
    if (address - walk->window >= sizeof(walk->words)) {
        walk->window = address / sizeof(walk->words) * sizeof(walk->words);
        walk->late |= clock_now() > walk->deadline;
        walk->late |=
            !pages_find_resident(walk->pagemap, walk->window, WINDOW_PAGES, walk->resident);
        memset(walk->copied, 0, sizeof(walk->copied));
    }
    return (address - walk->window) / PAGE_BYTES;
}

/* 0 if it is not resident. */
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
        const struct memory *memory = &walk->process->memory;
        size_t count = memory->read(memory, walk->window + page * PAGE_BYTES, bytes, wanted);
        memset(bytes + count, 0, wanted - count);
    }
    return walk->words[(address - walk->window) / 8];
}

static uint64_t resident_bytes(struct walk *walk, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;
    for (uint64_t next; start < end && !walk->late; start = next) {
        next = MIN(end, (start | (PAGE_BYTES - 1)) + 1);
        bytes += walk->resident[look_at(walk, start)] ? next - start : 0;
    }
    return bytes;
}

/* 0 if no chunk can start there. */
static uint64_t chunk_size(struct walk *walk, uint64_t chunk, uint64_t end)
{
    uint64_t word = word_at(walk, chunk + 8), size = word & ~(uint64_t)CHUNK_FLAGS;
    bool sound = !(word & IS_MAPPED) && size >= LEAST_CHUNK && size % CHUNK_ALIGNMENT == 0 &&
                 size <= end - chunk;
    return sound ? size : 0;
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
    for (uint64_t chunk = heap.start; chunk < heap.end && !walk->late;) {
        uint64_t size =
            !lost || starts_chain(walk, chunk, heap.end) ? chunk_size(walk, chunk, heap.end) : 0;
        lost = !size;
        if (lost)
            size = walk->resident[look_at(walk, chunk)] ? CHUNK_ALIGNMENT
                                                        : PAGE_BYTES - chunk % PAGE_BYTES;
        uint64_t next = chunk + size, bytes = resident_bytes(walk, chunk, next);
        /* The last is the top, and a free chunk's size is repeated at its end. */
        bool is_free =
            !lost && (next == heap.end || (word_at(walk, next) == size &&
                                           !(word_at(walk, next + 8) & PREVIOUS_IN_USE)));
        *(is_free ? &walk->usage->free_bytes : &walk->usage->used_bytes) += bytes;
        chunk = next;
    }
}

/* Its length, if a further heap of some arena starts there. */
static uint64_t heap_at(struct walk *walk, uint64_t address, uint64_t end, uint64_t probe)
{
    struct heap_header header;
    if (address % HEAP_ALIGNMENT || !walk->resident[look_at(walk, address)] ||
        !memory_read(&walk->process->memory, address, &header, sizeof(header)) || !header.arena ||
        header.arena % HEAP_ALIGNMENT > PAGE_BYTES || header.previous % HEAP_ALIGNMENT ||
        !header.size || header.size % PAGE_BYTES || header.size > header.protected_size ||
        header.protected_size > HEAP_ALIGNMENT)
        return 0;
    struct range heap = {address, MIN(address + header.size, end)};
    walk->usage->arenas += !header.previous;
    walk->usage->has_probe |= range_has(heap, probe);
    walk_heap(walk, heap);
    return heap.end - heap.start;
}

/* Its length, if a chunk with a mapping of its own starts there. */
static uint64_t mapped_chunk_at(struct walk *walk, uint64_t address, uint64_t end)
{
    uint64_t header[2];
    if (!walk->resident[look_at(walk, address)] ||
        !memory_read(&walk->process->memory, address, header, sizeof(header)) || header[0] ||
        header[1] % PAGE_BYTES != IS_MAPPED || header[1] - IS_MAPPED > end - address)
        return 0;
    uint64_t size = header[1] - IS_MAPPED;
    walk->usage->used_bytes += resident_bytes(walk, address, address + size);
    return size;
}

static void walk_mapping(struct walk *walk, const struct mapping *mapping, uint64_t probe)
{
    for (uint64_t at = mapping->start; at < mapping->end && !walk->late;) {
        uint64_t size = heap_at(walk, at, mapping->end, probe);
        size = size ? size : mapped_chunk_at(walk, at, mapping->end);
        at += MAX(size, PAGE_BYTES);
    }
}

bool arenas_measure(const struct process *process, const struct maps *maps, uint64_t probe,
                    double seconds, struct arena_usage *usage)
{
    AUTO_FREE struct walk *walk = calloc(1, sizeof(*walk));
    AUTO_CLOSE int pagemap = pages_open(process->pid);
    *usage = (struct arena_usage){.arenas = 1};
    if (!walk)
        return false;
    walk->process = process;
    walk->pagemap = pagemap;
    walk->deadline = clock_now() + seconds;
    walk->usage = usage;
    walk->window = UINT64_C(1) << 63;

    /* After a fork, the main heap can be several mappings. */
    struct range main_heap = {0};
    VEC_EACH (mapping, &maps->list) {
        if (!strcmp(mapping->name, "[heap]"))
            main_heap =
                (struct range){main_heap.start ? main_heap.start : mapping->start, mapping->end};
        else if (mapping->writable && !mapping->shared && !mapping->inode &&
                 (!*mapping->name ||
                  !strncmp(mapping->name, "[anon: glibc", strlen("[anon: glibc"))))
            walk_mapping(walk, mapping, probe);
    }
    usage->has_probe |= range_has(main_heap, probe);
    walk_heap(walk, main_heap);
    return !walk->late && !process_has_exited(process);
}
