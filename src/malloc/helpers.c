#include "memattach/malloc/helpers.h"
#include "memattach/arch/code.h"
#include "memattach/base/scope.h"

#include <string.h>

/* Between an exported helper and the function that calls malloc, there are only small ones. */
#define INTERMEDIATE_BYTES 400
#define HELPER_BYTES 4096
#define DEPTH_LIMIT 4
#define VISIT_LIMIT 200

/* The helpers, each after those that it may call. */
static const char *const exported[] = {
    "ruby_xmalloc",
    "ruby_xmalloc2",
    "ruby_xcalloc",
    "ruby_sized_xrealloc",
    "ruby_sized_xrealloc2",
    "ruby_xrealloc",
    "ruby_xrealloc2",
    "ruby_strdup",
    "rb_alloc_tmp_buffer_with_count",
    "rb_alloc_tmp_buffer",
    "rb_data_object_zalloc",
    "rb_data_typed_object_zalloc",
    "strdup",
    "strndup",
    "wcsdup",
    "_Znwm",
    "_Znam",
    "_ZnwmRKSt9nothrow_t",
    "_ZnamRKSt9nothrow_t",
    "_ZnwmSt11align_val_t",
    "_ZnamSt11align_val_t",
    "_ZnwmSt11align_val_tRKSt9nothrow_t",
    "_ZnamSt11align_val_tRKSt9nothrow_t",
};

struct search {
    const struct image *image;
    const struct allocator *allocator;
    struct helper_calls *calls;
    struct addresses visited, helpers;
};

bool helpers_may_be_in(const char *file_name)
{
    static const char *const starts[] = {"libc.so", "libc-", "ld-musl", "libstdc++", "libc++"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (!strncmp(file_name, starts[i], strlen(starts[i])))
            return true;
    return false;
}

static uint64_t callee_of(const struct search *search, const struct call_site *call)
{
    return call->import ? image_symbol(search->image, call->import) : call->target;
}

/* Whether the call leads to the allocator, or to a helper that has been found already. */
static bool allocates(const struct search *search, const struct call_site *call)
{
    VEC_EACH (function, &search->allocator->functions)
        if (shape_allocates(function->shape) &&
            (function->address == call->target ||
             (call->import && !strcmp(function->name, call->import))))
            return true;
    return addresses_have(&search->helpers, callee_of(search, call));
}

static struct error *visit(struct search *search, uint64_t start, int depth);

static struct error *visit_callees(struct search *search, const struct call_sites *calls, int depth)
{
    VEC_EACH (call, calls)
        if (allocates(search, call))
            return NULL;
    VEC_EACH (call, calls)
        if (call->may_return)
            TRY(visit(search, callee_of(search, call), depth + 1));
    return NULL;
}

static struct error *visit(struct search *search, uint64_t start, int depth)
{
    struct range function;
    if (addresses_have(&search->visited, start) || search->visited.count == VISIT_LIMIT ||
        !image_function(search->image, start, &function) || function.start != start ||
        function.end - function.start > HELPER_BYTES)
        return NULL;
    TRY(VEC_PUSH(&search->visited, start));
    AUTO(vec_deinit) struct call_sites calls = {0};
    bool whole = false;
    TRY(code_list_calls(search->image, function, &calls, &whole));
    if (depth < DEPTH_LIMIT && (!depth || function.end - function.start <= INTERMEDIATE_BYTES))
        TRY(visit_callees(search, &calls, depth));

    VEC_EACH (call, &calls) {
        if (!whole || !allocates(search, call))
            continue;
        TRY(addresses_add(&search->helpers, start));
        if (call->frame_words)
            TRY(VEC_PUSH(search->calls,
                         (struct helper_call){call->return_address, call->frame_words}));
    }
    return NULL;
}

struct error *helpers_find(struct helper_calls *calls, const struct image *image,
                           const struct allocator *allocator)
{
    struct search search = {image, allocator, calls, {0}, {0}};
    struct error *error = NULL;
    for (size_t i = 0; i < COUNT_OF(exported) && !error; i++)
        error = visit(&search, image_symbol(image, exported[i]), 0);
    vec_deinit(&search.visited);
    vec_deinit(&search.helpers);
    return error;
}
