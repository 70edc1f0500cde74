/* malloc_measure() for each allocator. */
#pragma once

#include "memattach/malloc/usage.h"

bool glibc_measure(const struct image *libc, struct resident_pages *pages,
                   struct malloc_usage *usage);
bool jemalloc_measure(const struct image *library, struct resident_pages *pages,
                      struct malloc_usage *usage);
bool musl_measure(const struct image *libc, struct resident_pages *pages,
                  struct malloc_usage *usage);

/* These two are false without memory. The second ignores a block that is not large. */
bool usage_add_area(struct malloc_usage *usage, struct range area);
bool usage_add_block(struct malloc_usage *usage, struct range block);
