/* Reads the structures for which the VM has only inline functions. */
#include "agent.h"

struct text text_of(uint64_t string)
{
    if (type_of(string) != TYPE_STRING)
        return (struct text){0};
    uint64_t flags = word_at(string), length = word_at(string + STRING_LENGTH);
    if (flags & STRING_NOT_EMBEDDED)
        return (struct text){pointer_to(word_at(string + STRING_POINTER)), length};
    if (config.layout.length_in_flags)
        length = flags >> STRING_EMBEDDED_LENGTH_SHIFT & STRING_EMBEDDED_LENGTH_MASK;
    return (struct text){pointer_to(string + config.layout.embedded_bytes), length};
}

struct text text_from(const char *name)
{
    struct text text = {name, 0};
    while (name && text.size < HEAP_NAME_LIMIT && name[text.size])
        text.size++;
    return text;
}

bool text_is(struct text text, const char *name)
{
    for (size_t i = 0; i < text.size; i++)
        if (!name[i] || name[i] != text.bytes[i])
            return false;
    return !name[text.size];
}

uint64_t array_length(uint64_t array)
{
    uint64_t flags = word_at(array), mask = config.layout.slots_vary ? 0x7f : 0x3;
    return flags & ARRAY_EMBEDDED ? flags >> ARRAY_EMBEDDED_LENGTH_SHIFT & mask
                                  : word_at(array + ARRAY_LENGTH);
}

uint64_t array_item(uint64_t array, uint64_t index)
{
    uint64_t items = word_at(array) & ARRAY_EMBEDDED ? array + ARRAY_EMBEDDED_ITEMS
                                                     : word_at(array + ARRAY_POINTER);
    return word_at(items + index * 8);
}

struct text struct_name(uint64_t data)
{
    return text_from(pointer_to(VM(rb_objspace_data_type_name, data)));
}

uint64_t data_type_offset(void)
{
    return config.layout.series >= 40 ? 24 : 16;
}

/* rb_thread_t in vm_core.h gained a Ractor in 3.0, and a native thread in 3.2. */
uint64_t context_of(uint64_t thread)
{
    unsigned series = config.layout.series;
    return word_at(word_at(thread + DATA_POINTER) + (series < 30 ? 32 : series < 32 ? 40 : 48));
}
