#include "values.h"
#include "memattach/base/scope.h"

bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, uint16_t *size)
{
    const struct ruby_layout *layout = &ruby->layout;
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!memory_read(ruby->image.memory, string, slot, sizeof(slot)) ||
        (slot[0] & TYPE_MASK) != TYPE_STRING)
        return false;
    bool embedded = !(slot[0] & STRING_NOT_EMBEDDED);
    uint64_t start = embedded ? string + layout->embedded_bytes : slot[STRING_POINTER / 8];
    uint64_t length = embedded && layout->length_in_flags
                          ? slot[0] >> STRING_EMBEDDED_LENGTH_SHIFT & STRING_EMBEDDED_LENGTH_MASK
                          : slot[STRING_LENGTH / 8];
    *size = (uint16_t)MIN(length, RING_TEXT_LIMIT);
    return memory_read(ruby->image.memory, start, text, *size);
}

bool ruby_read_array(const struct ruby *ruby, uint64_t object, struct ruby_array *array)
{
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!memory_read(ruby->image.memory, object, slot, sizeof(slot)) ||
        (slot[0] & TYPE_MASK) != TYPE_ARRAY)
        return false;
    uint64_t mask = ruby->layout.slots_vary ? 0x7f : 3; /* RARRAY_EMBED_LEN_MASK */
    *array = slot[0] & ARRAY_EMBEDDED
                 ? (struct ruby_array){object + ARRAY_EMBEDDED_ITEMS,
                                       slot[0] >> ARRAY_EMBEDDED_LENGTH_SHIFT & mask}
                 : (struct ruby_array){slot[ARRAY_POINTER / 8], slot[ARRAY_LENGTH / 8]};
    return true;
}
