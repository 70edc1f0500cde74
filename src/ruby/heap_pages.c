/* Finds the objspace's sorted list of heap pages. It is recognised by its items: each describes a
 * page, whose first word points back to that description. */
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"

#define OBJSPACE_WORDS 512
#define DESCRIPTION_WORDS 12
#define PAGE_COUNT_LIMIT (UINT64_C(1) << 23)
#define TRIES 3 /* the list moves as it grows */

struct page_list {
    uint64_t items, count;
    uint64_t page_field; /* the offset in a description of an address within its page */
};

static uint64_t page_listed_at(const struct ruby *ruby, uint64_t item, uint64_t *page_field)
{
    const struct memory *memory = ruby->image.memory;
    uint64_t description, fields[DESCRIPTION_WORDS], first_word;
    if (!memory_word(memory, item, &description) ||
        !memory_read(memory, description, fields, sizeof(fields)))
        return 0;
    for (size_t i = 0; i < DESCRIPTION_WORDS; i++) {
        uint64_t page = fields[i] - fields[i] % ruby->layout.heap_page_bytes;
        *page_field = i * 8;
        if (page && memory_word(memory, page, &first_word) && first_word == description)
            return page;
    }
    return 0;
}

static bool is_list(const struct ruby *ruby, struct page_list *list)
{
    if (list->count < 2 || list->count > PAGE_COUNT_LIMIT)
        return false;
    uint64_t first = page_listed_at(ruby, list->items, &list->page_field);
    return first &&
           page_listed_at(ruby, list->items + (list->count - 1) * 8, &list->page_field) > first;
}

static bool find_list(const struct ruby_vm *vm, struct page_list *list)
{
    const struct memory *memory = vm->ruby->image.memory;
    uint64_t words[OBJSPACE_WORDS];
    size_t size = MIN(sizeof(words), vm->at.gc_count - vm->objspace);
    size_t known = memory->read(memory, vm->objspace, words, size) / 8;
    for (size_t i = 0; i + 1 < known; i++) {
        *list = (struct page_list){words[i], words[i + 1], 0};
        if (vm->ruby->layout.page_list_is_darray) {
            /* An rb_darray starts with its size and capacity. */
            list->items += 16;
            if (!memory_word(memory, words[i], &list->count))
                continue;
        }
        if (is_list(vm->ruby, list))
            return true;
    }
    return false;
}

/* The items are copied at once, because they shift whenever a page is added. */
static bool read_pages(const struct ruby *ruby, const struct page_list *list,
                       struct addresses *pages)
{
    const struct memory *memory = ruby->image.memory;
    if (!succeeded(VEC_RESERVE(pages, list->count)) ||
        !memory_read(memory, list->items, pages->items, list->count * 8))
        return false;
    pages->count = 0;
    for (uint64_t i = 0, address; i < list->count; i++)
        if (memory_word(memory, pages->items[i] + list->page_field, &address))
            pages->items[pages->count++] = address - address % ruby->layout.heap_page_bytes;
    return pages->count > list->count / 2;
}

bool ruby_list_heap_pages(const struct ruby_vm *vm, struct addresses *pages)
{
    struct page_list list;
    for (int tries = 0; tries < TRIES; tries++)
        if (find_list(vm, &list) && read_pages(vm->ruby, &list, pages))
            return true;
    return false;
}
