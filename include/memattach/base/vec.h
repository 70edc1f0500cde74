/* Growable arrays. A zeroed one is empty. */
#pragma once

#include "memattach/base/error.h"

#include <stddef.h>

/* Points `array` at `count` zeroed items, which may be none, and evaluates to an error or null. */
#define ALLOCATE(array, count)                                                                     \
    (((array) = calloc((size_t)(count) + 1, sizeof(*(array)))) ? NULL : error_no_memory())

#define VEC(type)                                                                                  \
    {                                                                                              \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Ensures capacity for `total` items. New memory is not zeroed. */
#define VEC_RESERVE(vec, total)                                                                    \
    ((total) <= (vec)->capacity                                                                    \
         ? NULL                                                                                    \
         : vec_grow(&(vec)->items, &(vec)->capacity, (total), sizeof(__typeof__(*(vec)->items))))

/* Appends a value, and evaluates to an error or null. */
#define VEC_PUSH(vec, ...)                                                                         \
    ({                                                                                             \
        struct error *push_error = VEC_RESERVE(vec, (vec)->count + 1);                             \
        if (!push_error) {                                                                         \
            (vec)->items[(vec)->count] = (__VA_ARGS__);                                            \
            (vec)->count++;                                                                        \
        }                                                                                          \
        push_error;                                                                                \
    })

#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__((vec)->items + 0)(item) = (vec)->items;                                        \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define VEC_SORT_WITH(vec, compare, context)                                                       \
    ((vec)->count ? qsort_r((vec)->items, (vec)->count, sizeof(*(vec)->items), compare, context)   \
                  : (void)0)

#define VEC_SORT(vec, compare)                                                                     \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/* The item of a sorted vector that compares equal to `*key`, or null. */
#define VEC_FIND(vec, key, compare)                                                                \
    ((vec)->count ? bsearch(key, (vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : NULL)

MUST_CHECK struct error *vec_grow(void *items, size_t *capacity, size_t total, size_t item_size);
/* Frees the items of any VEC and empties it; suits AUTO(). */
void vec_deinit(void *vec);
