/* Hooks the allocator's own functions at their entries. Unlike the calls through slots, that sees a
 * `free` that is called through a pointer, as for Ruby's wrapped data, and a library's first calls.
 */
#include "blocks.h"
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"

static struct error *search_library(struct blocks *blocks, uint64_t start)
{
    AUTO(image_deinit) struct image image = {0};
    /* One that cannot be read is still being loaded. */
    if (addresses_have(&blocks->searched, start) ||
        !succeeded(image_load(&image, &blocks->probe.plan->process->memory, start)))
        return NULL;
    TRY(VEC_PUSH(&blocks->searched, start));
    return helpers_find(&blocks->helper_calls, &image, &blocks->allocator);
}

struct error *blocks_find_helpers(struct blocks *blocks, const struct maps *maps)
{
    VEC_EACH (mapping, &maps->list) {
        const struct mapping *start = mapping->executable ? maps_file_start(maps, mapping) : NULL;
        if (start && helpers_may_be_in(mapping_file_name(start)))
            TRY(search_library(blocks, start->start));
    }
    return NULL;
}

static void configure(struct blocks *blocks)
{
    const struct allocator *allocator = &blocks->allocator;
    const struct plan *plan = blocks->probe.plan;
    struct malloc_config *config = blocks_config(blocks);
    *config = (struct malloc_config){.malloc = image_symbol(&allocator->image, "malloc"),
                                     .memalign = image_symbol(&allocator->image, "memalign"),
                                     .queue = blocks->probe.shared_address,
                                     .word_mask = blocks->queue_words - 1,
                                     .enabled = true,
                                     .is_exact = blocks->is_exact,
                                     .is_coarse = plan->settings->samples_refills,
                                     .has_lines = objects_of(blocks->probe.base)->records_all,
                                     .ruby_start = plan->ruby.image.range.start,
                                     .ruby_end = plan->ruby.image.range.end,
                                     .transient_heap = blocks->transient_heap};
    ruby_find_instructions(&plan->ruby, &config->instructions);
    size_t count = 0;
    VEC_EACH (function, &allocator->functions) {
        struct range bounds;
        if (shape_allocates(function->shape) && count < MALLOC_ALLOCATING_FUNCTIONS &&
            image_function(&allocator->image, function->address, &bounds)) {
            config->allocating[count].start = bounds.start;
            config->allocating[count++].end = bounds.end;
        }
    }
}

static struct error *add_hook(const struct blocks *blocks,
                              const struct allocator_function *function)
{
    struct plan *plan = blocks->probe.plan;
    const struct malloc_head *head = blocks->probe.head;
    uint32_t wrapper = head->wrappers[function->shape];
    struct import_hook hook = {
        .name = function->name,
        .function = {.entry = function->address, .ignores_null = function->shape == SHAPE_FREE},
        .may_yield = !blocks->is_exact};
    if (!blocks->is_exact && !function->serves_ruby)
        return NULL;
    if (!blocks->is_exact) {
        hook.function.filter = head->filters[function->shape];
        wrapper = function->shape == SHAPE_FREE ? head->sampling_free : wrapper;
    }
    hook.function.wrapper = journal_code(&plan->injection.journal) + wrapper;
    return VEC_PUSH(&plan->library_hooks, hook);
}

struct error *blocks_plan(struct probe *probe)
{
    struct blocks *blocks = blocks_of(probe);
    struct plan *plan = probe->plan;
    if (blocks->unhooked)
        return NULL;
    configure(blocks);

    const struct malloc_head *head = probe->head;
    uint64_t code = journal_code(&plan->injection.journal);
    for (size_t i = 0; i < COUNT_OF(head->new_returns); i++)
        TRY(VEC_PUSH(&blocks->helper_calls,
                     (struct helper_call){code + head->new_returns[i], NEW_FRAME_WORDS}));
    TRY(helpers_find(&blocks->helper_calls, &plan->ruby.image, &blocks->allocator));
    if (blocks->is_exact)
        TRY(blocks_find_helpers(blocks, &plan->survey.maps));
    VEC_EACH (function, &blocks->allocator.functions)
        TRY(add_hook(blocks, function));
    return NULL;
}
