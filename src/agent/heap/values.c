/* Reads the structures for which the VM has only inline functions. */
#include "agent.h"

struct text text_of(uint64_t string)
{
    if (type_of(string) != TYPE_STRING)
        return (struct text){0};
    struct ruby_contents bytes = ruby_string_contents(&config.layout, string, pointer_to(string));
    return (struct text){pointer_to(bytes.address), bytes.length};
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

struct ruby_contents items_of(uint64_t array)
{
    return ruby_array_contents(&config.layout, array, pointer_to(array));
}

struct text struct_name(uint64_t data)
{
    return text_from(pointer_to(VM(rb_objspace_data_type_name, data)));
}

uint64_t context_of(uint64_t thread)
{
    return word_at(word_at(thread + DATA_POINTER) + config.layout.thread_context);
}

uint64_t context_in(uint64_t data)
{
    struct text name = struct_name(data);
    bool is_thread = text_is(name, "VM/thread"), is_fiber = text_is(name, "fiber");
    if ((!is_thread && !is_fiber) || !word_at(data + DATA_POINTER))
        return 0;
    if (is_thread)
        return context_of(data);
    return state.context_in_fiber ? word_at(data + DATA_POINTER) + state.context_in_fiber : 0;
}

struct text id_text(uint64_t id)
{
    return id ? text_of(VM(rb_id2str, id)) : (struct text){0};
}
