#include "values.h"
#include "memattach/base/scope.h"

static bool read_slot(const struct ruby *ruby, uint64_t object, enum ruby_type type, uint64_t *slot)
{
    return memory_read(ruby->image.memory, object, slot, SMALLEST_SLOT) &&
           (slot[0] & TYPE_MASK) == type;
}

bool ruby_find_string(const struct ruby *ruby, uint64_t string, struct ruby_contents *bytes)
{
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!read_slot(ruby, string, TYPE_STRING, slot))
        return false;
    *bytes = ruby_string_contents(&ruby->layout, string, slot);
    return true;
}

bool ruby_find_array(const struct ruby *ruby, uint64_t array, struct ruby_contents *items)
{
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!read_slot(ruby, array, TYPE_ARRAY, slot))
        return false;
    *items = ruby_array_contents(&ruby->layout, array, slot);
    return true;
}

bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, uint16_t *size)
{
    struct ruby_contents bytes;
    if (!ruby_find_string(ruby, string, &bytes))
        return false;
    *size = (uint16_t)MIN(bytes.length, RING_TEXT_LIMIT);
    return memory_read(ruby->image.memory, bytes.address, text, *size);
}
