#pragma once

#include "memattach/base/memory.h"
#include "memattach/base/scope.h"

/* A copy of some memory, which answers for the addresses from `base` on. */
struct memory_buffer {
    struct memory memory;
    uint64_t base;
    const uint8_t *bytes;
    size_t size;
};

static inline size_t read_buffer(const struct memory *memory, uint64_t address, void *into,
                                 size_t size)
{
    const struct memory_buffer *buffer = (const struct memory_buffer *)memory;
    uint64_t offset = address - buffer->base;
    if (offset >= buffer->size)
        return 0;
    size = MIN(size, buffer->size - offset);
    memcpy(into, buffer->bytes + offset, size);
    return size;
}

static inline struct memory_buffer memory_buffer(uint64_t base, const void *bytes, size_t size)
{
    return (struct memory_buffer){{read_buffer}, base, bytes, size};
}
