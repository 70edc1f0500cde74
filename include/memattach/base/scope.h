/* Scope guards, and the few macros that every folder uses. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Calls `release(&variable)` when the variable leaves its scope. */
#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(scope_free)
#define AUTO_CLOSE AUTO(scope_close)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define EXCESS(amount, base) ((amount) > (base) ? (amount) - (base) : 0)
/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

static inline void scope_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void scope_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void scope_fclose(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) swapped = (a);                                                               \
        (a) = (b);                                                                                 \
        (b) = swapped;                                                                             \
    } while (0)
