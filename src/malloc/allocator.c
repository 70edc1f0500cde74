#include "memattach/malloc/allocator.h"
#include "memattach/base/scope.h"

#include <string.h>

static const struct allocator_function standard[] = {
    {"malloc", SHAPE_MALLOC, true, 0},
    {"calloc", SHAPE_CALLOC, true, 0},
    {"realloc", SHAPE_REALLOC, true, 0},
    {"posix_memalign", SHAPE_POSIX_MEMALIGN, false, 0},
    {"aligned_alloc", SHAPE_MEMALIGN, false, 0},
    {"memalign", SHAPE_MEMALIGN, false, 0},
    {"valloc", SHAPE_MALLOC, false, 0},
    {"pvalloc", SHAPE_MALLOC, false, 0},
    {"free", SHAPE_FREE, true, 0},
    {"free_sized", SHAPE_FREE, true, 0},
    {"free_aligned_sized", SHAPE_FREE, false, 0},
};

/* jemalloc's `new` and sized `delete` bypass malloc and free, unlike its other forms of `delete`.
 */
static const struct allocator_function of_jemalloc[] = {
    {"mallocx", SHAPE_MALLOC, false, 0},
    {"rallocx", SHAPE_REALLOC, false, 0},
    {"dallocx", SHAPE_FREE, false, 0},
    {"sdallocx", SHAPE_FREE, false, 0},
    {"_Znwm", SHAPE_NEW, false, 0},
    {"_Znam", SHAPE_NEW, false, 0},
    {"_ZnwmRKSt9nothrow_t", SHAPE_NEW, false, 0},
    {"_ZnamRKSt9nothrow_t", SHAPE_NEW, false, 0},
    {"_ZnwmSt11align_val_t", SHAPE_ALIGNED_NEW, false, 0},
    {"_ZnamSt11align_val_t", SHAPE_ALIGNED_NEW, false, 0},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", SHAPE_ALIGNED_NEW, false, 0},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", SHAPE_ALIGNED_NEW, false, 0},
    {"_ZdlPvm", SHAPE_FREE, false, 0},
    {"_ZdaPvm", SHAPE_FREE, false, 0},
    {"_ZdlPvmSt11align_val_t", SHAPE_FREE, false, 0},
    {"_ZdaPvmSt11align_val_t", SHAPE_FREE, false, 0},
};

/* Ruby has called malloc by now, so its GOT slot is bound. */
static uint64_t find_malloc(const struct image *ruby)
{
    uint64_t address = image_symbol(ruby, "malloc"), bound;
    VEC_EACH (import, &ruby->imports)
        if (!strcmp(import->name, "malloc") && memory_word(ruby->memory, import->slot, &bound) &&
            !range_has(ruby->range, bound))
            address = bound;
    return address;
}

static struct error *add_functions(struct allocator *allocator,
                                   const struct allocator_function *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct allocator_function function = table[i];
        function.address = image_symbol(&allocator->image, function.name);
        if (function.address)
            TRY(VEC_PUSH(&allocator->functions, function));
    }
    return NULL;
}

struct error *allocator_find(struct allocator *allocator, const struct image *ruby,
                             const struct maps *maps)
{
    struct image *image = &allocator->image;
    uint64_t address = find_malloc(ruby);
    const struct mapping *code = maps_find(maps, address);
    const struct mapping *start = code ? maps_file_start(maps, code) : NULL;
    if (start)
        TRY(image_load(image, ruby->memory, start->start));
    if (!start || image_symbol(image, "malloc") != address || !image_symbol(image, "free"))
        return error_new("its Ruby calls no malloc that a library exports");

    bool is_jemalloc = image_symbol(image, "mallocx") && image_symbol(image, "memalign");
    allocator->kind = is_jemalloc                                   ? MALLOC_JEMALLOC
                      : image_symbol(image, "gnu_get_libc_version") ? MALLOC_GLIBC
                      : image_symbol(image, "__dls3")               ? MALLOC_MUSL
                                                                    : MALLOC_OTHER;
    allocator->hides_new = !is_jemalloc && image_symbol(image, "_Znwm");
    TRY(add_functions(allocator, standard, COUNT_OF(standard)));
    return is_jemalloc ? add_functions(allocator, of_jemalloc, COUNT_OF(of_jemalloc)) : NULL;
}

void allocator_deinit(struct allocator *allocator)
{
    image_deinit(&allocator->image);
    vec_deinit(&allocator->functions);
}
