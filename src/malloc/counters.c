/* The counters are in `main_arena` and `mp_` of glibc's malloc/malloc.c. Neither has a symbol, so
 * both are recognised in libc's data by what they point to. */
#include "counters.h"
#include "memattach/base/scope.h"

#define DATA_LIMIT (1 << 20)
#define ARENA_LIMIT 65536

/* From glibc 2.43, from 2.27, and before. */
static const struct arena_layout layouts[] = {{2072, 0}, {2160, 16}, {2152, 8}};

/* The end of struct malloc_state. */
struct arena_tail {
    uint64_t next, next_free, attached_threads, system_mem;
};

struct data {
    uint64_t address, *words;
    size_t count;
};

/* Before 2.23 there is no attached_threads, and system_mem stands in its place. */
static uint64_t system_mem(const struct arena_tail *tail)
{
    bool is_old = tail->attached_threads && tail->attached_threads % PAGE_BYTES == 0;
    return is_old ? tail->attached_threads : tail->system_mem;
}

/* An arena other than the main one follows the header of its first heap. */
static bool may_be_arena(uint64_t address)
{
    return address > GLIBC_HEAP_ALIGNMENT && address % GLIBC_HEAP_ALIGNMENT < PAGE_BYTES;
}

/* False unless `next` leads from `first` through other arenas and back. */
static bool sum_arenas(const struct memory *memory, uint64_t first,
                       const struct arena_layout *layout, struct malloc_counters *counters)
{
    struct arena_tail tail = {.next = first};
    *counters = (struct malloc_counters){.main_arena = first, .layout = layout};
    do {
        if (!memory_read(memory, tail.next + layout->next, &tail, sizeof(tail)))
            return false;
        counters->heap_bytes += system_mem(&tail);
    } while (++counters->arenas < ARENA_LIMIT && tail.next != first && may_be_arena(tail.next));
    return tail.next == first;
}

/* Before `next` come two words of binmap, and before those the last bin, which is always empty. An
 * empty bin's two links point two words before it. */
static bool follows_bins(const struct data *data, size_t index)
{
    return index >= 6 && data->words[index - 4] == data->address + (index - 6) * 8 &&
           data->words[index - 3] == data->words[index - 4];
}

static bool find_arenas(const struct memory *memory, const struct data *data,
                        struct range *main_arena, struct malloc_counters *counters)
{
    for (size_t i = 0; i < data->count; i++) {
        for (size_t j = 0; follows_bins(data, i) && j < COUNT_OF(layouts); j++) {
            uint64_t field = data->address + i * 8, arena = field - layouts[j].next;
            *main_arena = (struct range){arena, field};
            if ((data->words[i] == arena || may_be_arena(data->words[i])) &&
                sum_arenas(memory, arena, &layouts[j], counters))
                return true;
        }
    }
    return false;
}

/* In `mp_`, sbrk_base is the lowest pointer to a page of the main heap. Before it come mmapped_mem
 * and max_mmapped_mem, and until 2.23 also max_total_mem, which is always 0. */
static bool find_parameters(const struct data *data, struct range main_arena, struct range brk_area,
                            struct malloc_counters *counters)
{
    size_t base = 0;
    for (size_t i = 3; i < data->count; i++) {
        uint64_t word = data->words[i];
        if (range_has(brk_area, word) && word % PAGE_BYTES == 0 &&
            !range_has(main_arena, data->address + i * 8) && (!base || word < data->words[base]))
            base = i;
    }
    if (!base)
        return false;
    const uint64_t *peak = &data->words[data->words[base - 1] ? base - 1 : base - 2];
    counters->mapped_bytes = *peak ? peak[-1] : 0;
    counters->main_heap_start = data->words[base];
    return true;
}

bool malloc_counters_read(const struct image *libc, struct range brk_area,
                          struct malloc_counters *counters)
{
    VEC_EACH (segment, &libc->segments) {
        struct data data = {.address = ROUND_UP(segment->range.start, 8)};
        uint64_t bytes = segment->range.end - data.address;
        if (!segment->writable || bytes > DATA_LIMIT)
            continue;
        AUTO_FREE uint64_t *words = data.words = malloc(bytes);
        struct range main_arena;
        data.count = bytes / 8;
        if (words && memory_read(libc->memory, data.address, words, bytes) &&
            find_arenas(libc->memory, &data, &main_arena, counters))
            return find_parameters(&data, main_arena, brk_area, counters);
    }
    return false;
}
