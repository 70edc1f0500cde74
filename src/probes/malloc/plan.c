/* Hooks the allocator's own functions at their entries. Unlike the calls through slots, that sees a
 * `free` that is called through a pointer, as for Ruby's wrapped data, and a library's first calls.
 */
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"
#include "native_state.h"

static struct native_head *head_of(const struct plan *plan)
{
    return (struct native_head *)(plan->injection.code + plan_part("malloc")->head);
}

struct native_config *native_config_of(const struct plan *plan)
{
    return &head_of(plan)->config;
}

static struct error *search_library(struct plan *plan, uint64_t start)
{
    struct native_plan *native = plan->native;
    VEC_EACH (known, &native->searched)
        if (*known == start)
            return NULL;
    AUTO(image_deinit) struct image image = {0};
    struct error *error = image_init(&image, &plan->process->memory, start);
    if (!error)
        error = image_load_symbols(&image);
    bool readable = !error;
    error_destroy(error); /* it is still being loaded */
    if (!readable)
        return NULL;
    TRY(VEC_PUSH(&native->searched, start));
    return helpers_find(&native->helper_calls, &image, &native->allocator);
}

struct error *native_find_helpers(struct plan *plan, const struct maps *maps)
{
    VEC_EACH (mapping, &maps->list) {
        const struct mapping *start = mapping->executable ? maps_file_start(maps, mapping) : NULL;
        if (start && helpers_may_be_in(mapping_file_name(start)))
            TRY(search_library(plan, start->start));
    }
    return NULL;
}

static void configure(struct plan *plan)
{
    const struct allocator *allocator = &plan->native->allocator;
    struct native_config *config = native_config_of(plan);
    *config =
        (struct native_config){.malloc = image_symbol(&allocator->image, "malloc"),
                               .memalign = image_symbol(&allocator->image, "memalign"),
                               .queue = plan->injection.journal.header.shared + plan->ring_bytes,
                               .word_mask = plan->queue_words - 1,
                               .enabled = true};
    ruby_find_instructions(&plan->ruby, &config->instructions);
    size_t count = 0;
    VEC_EACH (function, &allocator->functions) {
        struct range bounds;
        if (shape_allocates(function->shape) && count < NATIVE_ALLOCATING_FUNCTIONS &&
            image_function(&allocator->image, function->address, &bounds)) {
            config->allocating[count].start = bounds.start;
            config->allocating[count++].end = bounds.end;
        }
    }
}

struct error *native_plan(struct plan *plan, const struct settings *settings)
{
    if (!settings->native)
        return NULL;
    struct native_plan *native = plan->native = calloc(1, sizeof(*native));
    if (!native)
        return error_no_memory();
    TRY(allocator_find(&native->allocator, &plan->ruby.image, &plan->survey.maps));
    configure(plan);

    const struct native_head *head = head_of(plan);
    uint64_t code = journal_code(&plan->injection.journal);
    for (size_t i = 0; i < COUNT_OF(head->new_returns); i++)
        TRY(VEC_PUSH(&native->helper_calls,
                     (struct helper_call){code + head->new_returns[i], NEW_FRAME_WORDS}));
    TRY(helpers_find(&native->helper_calls, &plan->ruby.image, &native->allocator));
    TRY(native_find_helpers(plan, &plan->survey.maps));

    AUTO(vec_deinit) struct VEC(struct import_hook) hooks = {0};
    VEC_EACH (function, &native->allocator.functions)
        TRY(VEC_PUSH(&hooks, (struct import_hook){.name = function->name,
                                                  .wrapper = code + head->wrappers[function->shape],
                                                  .entry = function->address}));
    return imports_create(&plan->imports, &plan->injection, plan->process, &plan->survey.maps,
                          &plan->ruby.image, hooks.items, hooks.count);
}

void native_complete(struct plan *plan, uint64_t thread_pointer)
{
    if (!plan->native)
        return;
    struct native_config *config = native_config_of(plan);
    plan->native->knows_threads = ruby_find_threads(&plan->vm, thread_pointer, &config->threads);
    config->sees_threads_end = plan->native->knows_threads && plan->sites.sees_threads_end;
}

void native_plan_destroy(struct native_plan *native)
{
    if (!native)
        return;
    allocator_deinit(&native->allocator);
    vec_deinit(&native->helper_calls);
    vec_deinit(&native->searched);
    free(native);
}
