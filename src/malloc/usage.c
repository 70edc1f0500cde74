#include "memattach/base/scope.h"
#include "walkers.h"

bool malloc_measure(enum malloc_kind kind, const struct image *library,
                    struct resident_pages *pages, struct malloc_usage *usage)
{
    switch (kind) {
    case MALLOC_GLIBC:
        return glibc_measure(library, pages, usage);
    case MALLOC_JEMALLOC:
        return jemalloc_measure(library, pages, usage);
    case MALLOC_MUSL:
        return musl_measure(library, pages, usage);
    default:
        return false;
    }
}

void malloc_usage_deinit(struct malloc_usage *usage)
{
    vec_deinit(&usage->large_blocks);
    vec_deinit(&usage->areas);
}

bool usage_add_area(struct malloc_usage *usage, struct range area)
{
    struct ranges *areas = &usage->areas;
    if (!areas->count || areas->items[areas->count - 1].end != area.start)
        return succeeded(VEC_PUSH(areas, area));
    areas->items[areas->count - 1].end = area.end;
    return true;
}

bool usage_add_block(struct malloc_usage *usage, struct range block)
{
    return block.end - block.start < MALLOC_LARGE_BYTES ||
           succeeded(VEC_PUSH(&usage->large_blocks, block));
}
