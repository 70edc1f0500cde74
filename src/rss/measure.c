#include "memattach/rss/measure.h"
#include "memattach/base/scope.h"
#include "memattach/inject/survey.h"
#include "memattach/malloc/allocator.h"
#include "memattach/malloc/arenas.h"
#include "memattach/ruby/outside.h"

#include <string.h>

/* The anonymous data of a memattach follows its code. */
static uint64_t find_end_of_ours(const struct process *process, const struct mapping *mapping,
                                 uint64_t so_far)
{
    AUTO(journal_deinit) struct journal journal = {0};
    bool has_journal = mapping->executable && !mapping->offset &&
                       succeeded(journal_read(&journal, &process->memory, mapping->start));
    return has_journal ? journal_end(&journal) : MAX(so_far, mapping->end);
}

static void add_mappings(const struct process *process, const struct maps *maps,
                         struct memory_parts *parts)
{
    uint64_t end_of_ours = 0;
    VEC_EACH (mapping, &maps->list) {
        const struct mapping_usage *usage = &mapping->usage;
        parts->rss_bytes += usage->resident;
        parts->pss_bytes += usage->proportional;
        parts->private_bytes += usage->unshared;
        parts->swap_bytes += usage->swapped;
        if (is_our_mapping(mapping))
            end_of_ours = find_end_of_ours(process, mapping, end_of_ours);
        if (mapping->start < end_of_ours)
            parts->memattach_bytes += usage->resident;
        else if (mapping->inode || !strcmp(mapping->name, "[vdso]"))
            parts->file_bytes += usage->resident;
        else if (mapping->executable)
            parts->jit_bytes += usage->resident;
        else if (!strcmp(mapping->name, "[stack]"))
            parts->stack_bytes += usage->resident;
    }
}

bool rss_measure(const struct process *process, double seconds, struct memory_parts *parts)
{
    AUTO(maps_deinit) struct maps maps = {0};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    AUTO(allocator_deinit) struct allocator allocator = {0};
    *parts = (struct memory_parts){0};
    /* First, because reading a library's tables can make their pages resident. */
    if (!succeeded(maps_read_with_usage(&maps, process->pid)))
        return false;
    add_mappings(process, &maps, parts);
    if (!succeeded(ruby_find(&ruby, &process->memory, &maps)))
        return parts->rss_bytes;

    struct ruby_vm vm;
    struct ruby_heap_pages pages = {0};
    struct arena_usage arenas;
    parts->heap_known = succeeded(ruby_choose_layout(&ruby)) && !ruby.layout.is_classic &&
                        succeeded(ruby_vm_locate(&vm, &ruby)) && ruby_measure_heap(&vm, &pages);
    parts->heap_page_bytes = parts->heap_known ? pages.bytes : 0;
    parts->malloc_known = succeeded(allocator_find(&allocator, &ruby.image, &maps)) &&
                          allocator.is_glibc &&
                          arenas_measure(process, &allocator.image, pages.first, seconds, &arenas);
    parts->allocator = allocator.is_glibc ? MALLOC_GLIBC : MALLOC_OTHER;
    if (parts->malloc_known) {
        /* Older Rubies get their heap pages from malloc. */
        uint64_t of_pages = arenas.has_address ? parts->heap_page_bytes : 0;
        parts->malloc_used_bytes = arenas.used_bytes - MIN(arenas.used_bytes, of_pages);
        parts->malloc_free_bytes = arenas.free_bytes;
        parts->malloc_arenas = arenas.arenas;
    }
    return parts->rss_bytes;
}
