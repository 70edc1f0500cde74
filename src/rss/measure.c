/* The kernel's figures for each mapping give the totals, the files and the code. The pages of the
 * anonymous data then go to whichever part claims them first. */
#include "memattach/rss/measure.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/survey.h"
#include "memattach/malloc/allocator.h"
#include "memattach/ruby/outside.h"
#include "stacks.h"

/* The anonymous data of a memattach follows its code. */
static uint64_t find_end_of_ours(const struct process *process, const struct mapping *mapping,
                                 uint64_t so_far)
{
    AUTO(journal_deinit) struct journal journal = {0};
    bool has_journal = mapping->executable && !mapping->offset &&
                       succeeded(journal_read(&journal, &process->memory, mapping->start));
    return has_journal ? journal_end(&journal) : MAX(so_far, mapping->end);
}

/* `run` is the sum for the file's mappings so far, which are next to each other. */
static void add_file(const struct mapping *mapping, uint64_t run, struct memory_parts *parts)
{
    parts->file_bytes += mapping->usage.resident;
    if (run <= parts->largest_file_bytes)
        return;
    parts->largest_file_bytes = run;
    (void)snprintf(parts->largest_file, sizeof(parts->largest_file), "%s",
                   mapping_file_name(mapping));
}

static void add_mappings(const struct process *process, struct resident_pages *pages,
                         const struct maps *maps, struct memory_parts *parts)
{
    uint64_t end_of_ours = 0, run = 0;
    VEC_EACH (mapping, &maps->list) {
        const struct mapping_usage *usage = &mapping->usage;
        parts->rss_bytes += usage->resident;
        parts->pss_bytes += usage->proportional;
        parts->private_bytes += usage->unshared;
        parts->swap_bytes += usage->swapped;
        run = usage->resident +
              (mapping != maps->list.items && mapping[-1].name == mapping->name ? run : 0);
        if (is_our_mapping(mapping))
            end_of_ours = find_end_of_ours(process, mapping, end_of_ours);
        if (mapping->start < end_of_ours) {
            parts->memattach_bytes += usage->resident;
            parts->memattach_pss_bytes += usage->proportional;
            resident_claim(pages, mapping->start, mapping->end);
        } else if (mapping->inode || mapping->shared || !strcmp(mapping->name, "[vdso]")) {
            add_file(mapping, run, parts);
        } else if (mapping->executable && !mapping->writable) {
            parts->jit_bytes += usage->resident;
        }
    }
}

static void claim_heap_pages(struct ruby *ruby, struct resident_pages *pages,
                             struct memory_parts *parts)
{
    AUTO(vec_deinit) struct addresses list = {0};
    struct ruby_vm vm;
    parts->heap_known = succeeded(ruby_choose_layout(ruby)) && !ruby->layout.is_classic &&
                        succeeded(ruby_vm_locate(&vm, ruby)) && ruby_list_heap_pages(&vm, &list);
    for (size_t i = 0; parts->heap_known && i < list.count; i++)
        parts->heap_page_bytes +=
            resident_claim(pages, list.items[i], list.items[i] + ruby->layout.heap_page_bytes);
}

static void claim_malloc(const struct ruby *ruby, struct resident_pages *pages,
                         struct memory_parts *parts)
{
    AUTO(allocator_deinit) struct allocator allocator = {0};
    AUTO(malloc_usage_deinit) struct malloc_usage usage = {0};
    /* Ruby 3.1 maps it by itself. It has the same use in any version, so it counts as malloc's in
     * all. */
    struct range transient = ruby_find_transient_heap(ruby).arena;
    uint64_t transient_bytes = resident_claim(pages, transient.start, transient.end);
    bool is_exported = succeeded(allocator_find(&allocator, &ruby->image, pages->maps));
    /* Otherwise it can only be linked into Ruby itself, as jemalloc sometimes is. */
    enum malloc_kind kind = is_exported ? allocator.kind : MALLOC_JEMALLOC;
    parts->malloc_known =
        malloc_measure(kind, is_exported ? &allocator.image : &ruby->image, pages, &usage);
    parts->allocator = is_exported || parts->malloc_known ? kind : MALLOC_OTHER;
    if (!parts->malloc_known)
        return;
    count_vm_stacks(pages, &usage, parts);
    parts->malloc_used_bytes = usage.used_bytes + transient_bytes;
    parts->transient_heap_bytes = transient_bytes;
    parts->malloc_free_bytes = usage.free_bytes;
    parts->malloc_arenas = usage.arenas;
    VEC_EACH (area, &usage.areas)
        resident_claim(pages, area->start, area->end);
}

/* Where stacks are executable, they look like this too, so it comes after them. */
static void claim_writable_code(struct resident_pages *pages, struct memory_parts *parts)
{
    VEC_EACH (mapping, &pages->maps->list)
        if (mapping->executable)
            parts->jit_bytes += resident_claim(pages, mapping->start, mapping->end);
}

/* The process ran on between the reading of its RSS and of its pages. */
static void trim_to_rss(struct memory_parts *parts)
{
    uint64_t *claimed[] = {&parts->malloc_used_bytes, &parts->malloc_free_bytes,
                           &parts->heap_page_bytes, &parts->stack_bytes, &parts->jit_bytes};
    uint64_t sum = parts->file_bytes + parts->memattach_bytes;
    for (size_t i = 0; i < COUNT_OF(claimed); i++)
        sum += *claimed[i];
    for (size_t i = 0; i < COUNT_OF(claimed) && sum > parts->rss_bytes; i++) {
        uint64_t excess = MIN(*claimed[i], sum - parts->rss_bytes);
        *claimed[i] -= excess;
        sum -= excess;
    }
}

bool rss_measure(const struct process *process, double seconds, struct memory_parts *parts)
{
    AUTO(maps_deinit) struct maps maps = {0};
    AUTO(resident_deinit) struct resident_pages pages = {0};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    double deadline = clock_now() + seconds;
    *parts = (struct memory_parts){0};
    /* Both come first, because reading a library's tables can make their pages resident. */
    if (!succeeded(maps_read_with_usage(&maps, process->pid)))
        return false;
    parts->processes = 1;
    bool has_pages = succeeded(resident_init(&pages, process->pid, &maps, deadline));
    add_mappings(process, &pages, &maps, parts);
    if (has_pages && succeeded(ruby_find(&ruby, &pages.memory, &maps))) {
        claim_heap_pages(&ruby, &pages, parts);
        claim_malloc(&ruby, &pages, parts);
        claim_mapped_stacks(&pages, parts);
        claim_writable_code(&pages, parts);
        trim_to_rss(parts);
    }
    if (process_has_exited(process))
        *parts = (struct memory_parts){0};
    return parts->rss_bytes;
}
