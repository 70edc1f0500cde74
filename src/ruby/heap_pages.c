/* Finds the objspace's sorted list of heap pages. It is recognised by its items: each describes a
 * page, whose first word points back to that description. */
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"

#define OBJSPACE_WORDS 512
#define DESCRIPTION_WORDS 12
#define PAGE_COUNT_LIMIT (UINT64_C(1) << 26)
#define TRIES 3 /* the list moves as it grows */

static uint64_t page_listed_at(const struct memory *memory, uint64_t item, uint64_t page_size)
{
    uint64_t description, fields[DESCRIPTION_WORDS], first_word;
    if (!memory_word(memory, item, &description) ||
        !memory_read(memory, description, fields, sizeof(fields)))
        return 0;
    for (size_t i = 0; i < DESCRIPTION_WORDS; i++) {
        uint64_t page = fields[i] & ~(page_size - 1);
        if (page && memory_word(memory, page, &first_word) && first_word == description)
            return page;
    }
    return 0;
}

static bool is_list(const struct ruby *ruby, uint64_t items, uint64_t count,
                    struct ruby_heap_pages *pages)
{
    const struct memory *memory = ruby->image.memory;
    uint64_t page_size = ruby->layout.heap_page_bytes;
    if (count < 2 || count > PAGE_COUNT_LIMIT)
        return false;
    *pages = (struct ruby_heap_pages){count * page_size, page_listed_at(memory, items, page_size)};
    return pages->first &&
           page_listed_at(memory, items + (count - 1) * 8, page_size) > pages->first;
}

static bool find_list(const struct ruby_vm *vm, struct ruby_heap_pages *pages)
{
    const struct memory *memory = vm->ruby->image.memory;
    uint64_t words[OBJSPACE_WORDS], count;
    size_t size = MIN(sizeof(words), vm->at.gc_count - vm->objspace);
    size_t known = memory->read(memory, vm->objspace, words, size) / 8;
    for (size_t i = 0; i + 1 < known; i++) {
        /* An rb_darray starts with its size and capacity. */
        if (vm->ruby->layout.page_list_is_darray
                ? memory_word(memory, words[i], &count) &&
                      is_list(vm->ruby, words[i] + 16, count, pages)
                : is_list(vm->ruby, words[i], words[i + 1], pages))
            return true;
    }
    return false;
}

bool ruby_measure_heap(const struct ruby_vm *vm, struct ruby_heap_pages *pages)
{
    for (int tries = 0; tries < TRIES; tries++)
        if (find_list(vm, pages))
            return true;
    return false;
}
