#include "padding.h"
#include "memattach/base/scope.h"
#include "memattach/os/elf/image.h"

#include <string.h>

uint64_t padding_of(const struct mapping *mapping)
{
    bool is_code = mapping->executable && mapping->inode && !mapping->shared && !mapping->writable;
    return is_code ? mapping->end - REMOTE_STUB_SIZE : 0;
}

static bool is_unused(const struct memory *memory, const struct mapping *file, uint64_t stub)
{
    static const uint8_t zeros[REMOTE_STUB_SIZE];
    uint8_t bytes[REMOTE_STUB_SIZE];
    if (!memory_read(memory, stub, bytes, sizeof(bytes)) ||
        memcmp(bytes, zeros, sizeof(bytes)) != 0)
        return false;

    AUTO(image_deinit) struct image image = {0};
    bool unused = succeeded(image_init(&image, memory, file->start));
    VEC_EACH (segment, &image.segments)
        unused &= segment->range.end <= stub || segment->range.start >= stub + sizeof(bytes);
    return unused;
}

struct error *padding_find(const struct memory *memory, const struct maps *maps, uint64_t *stub)
{
    VEC_EACH (mapping, &maps->list) {
        *stub = padding_of(mapping);
        const struct mapping *file = *stub ? maps_file_start(maps, mapping) : NULL;
        if (file && is_unused(memory, file, *stub))
            return NULL;
    }
    return error_new("none of its libraries ends in the %d spare bytes that memattach borrows. "
                     "Requiring one more C extension is likely to provide them",
                     REMOTE_STUB_SIZE);
}
