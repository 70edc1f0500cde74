/* Functions that only allocate for their caller, such as ruby_xmalloc, strdup and C++'s `new`. A
 * block is counted under that caller, so the agent needs the size of their frames. */
#pragma once

#include "memattach/malloc/allocator.h"

struct helper_call {
    uint64_t return_address;
    uint32_t frame_words; /* from that address on the stack to the helper's own return address */
};

struct helper_calls VEC(struct helper_call);

/* Whether a library of this file name may have helpers. Ruby always does. */
bool helpers_may_be_in(const char *file_name);
/* Appends the allocating calls in one image's helpers. */
MUST_CHECK struct error *helpers_find(struct helper_calls *calls, const struct image *image,
                                      const struct allocator *allocator);
