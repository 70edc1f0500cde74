#include "memattach/base/vec.h"
#include "memattach/base/scope.h"

#include <string.h>

struct any_vec VEC(void);

struct error *vec_grow(void *items, size_t *capacity, size_t total, size_t item_size)
{
    void *old;
    memcpy(&old, items, sizeof(old));
    size_t wanted = MAX(total, *capacity + *capacity / 2 + 8);
    size_t bytes;
    void *grown = __builtin_mul_overflow(wanted, item_size, &bytes) ? NULL : realloc(old, bytes);
    if (!grown)
        return error_no_memory();
    memcpy(items, &grown, sizeof(grown));
    *capacity = wanted;
    return NULL;
}

void vec_deinit(void *vec)
{
    struct any_vec copy;
    memcpy(&copy, vec, sizeof(copy));
    free(copy.items);
    memset(vec, 0, sizeof(copy));
}
