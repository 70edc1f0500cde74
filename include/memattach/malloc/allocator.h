/* The malloc that a process uses, and its functions. */
#pragma once

#include "memattach/model/memory_parts.h"
#include "memattach/os/elf/image.h"
#include "memattach/os/proc/maps.h"
#include "memattach/protocol/malloc.h"

struct allocator_function {
    const char *name;
    enum shape shape;
    bool serves_ruby; /* for the memory of objects */
    uint64_t address;
};

struct allocator {
    struct image image;
    enum malloc_kind kind;
    bool hides_new; /* it has a C++ `new` of its own that cannot be followed */
    struct VEC(struct allocator_function) functions;
};

/* `allocator` starts zeroed, and needs allocator_deinit() also after an error. */
MUST_CHECK struct error *allocator_find(struct allocator *allocator, const struct image *ruby,
                                        const struct maps *maps);
void allocator_deinit(struct allocator *allocator);

static inline bool shape_allocates(enum shape shape)
{
    return shape < SHAPE_FREE;
}
