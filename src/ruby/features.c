#include "memattach/ruby/features.h"
#include "values.h"

#include <string.h>

#define FIRST_FEATURE "enumerator.so" /* in every supported Ruby */
#define FEATURE_LIMIT 100000
/* loaded_features, or the box that has it, is within this many bytes before objspace in rb_vm_t. */
#define VM_REACH 1024

static bool read_path(const struct ruby *ruby, uint64_t string, char path[RING_TEXT_LIMIT + 1])
{
    uint16_t length;
    if (!ruby_read_string(ruby, string, path, &length))
        return false;
    path[length] = '\0';
    return true;
}

static bool read_list(const struct ruby *ruby, uint64_t variable, struct ruby_contents *list)
{
    uint64_t object;
    return memory_word(ruby->image.memory, variable, &object) &&
           ruby_find_array(ruby, object, list) && list->length <= FEATURE_LIMIT;
}

static bool holds_features(const struct ruby *ruby, uint64_t variable)
{
    struct ruby_contents list;
    uint64_t first;
    char path[RING_TEXT_LIMIT + 1];
    return read_list(ruby, variable, &list) && list.length &&
           memory_word(ruby->image.memory, list.address, &first) && read_path(ruby, first, path) &&
           !strcmp(path, FIRST_FEATURE);
}

/* The first match is the Array itself. Its snapshot, which may be stale, comes after it. */
struct ruby_features ruby_find_features(const struct ruby_vm *vm)
{
    const struct ruby *ruby = vm->ruby;
    struct getter_call call = ruby_getter(ruby, vm->gc_count_getter);
    struct getter_result count;
    if (!getter_run(&call, &count))
        return (struct ruby_features){0};
    for (uint64_t field = count.base_address - VM_REACH; field < count.base_address; field += 8) {
        uint64_t variable = field, box;
        if (ruby->layout.box_features && memory_word(call.memory, field, &box))
            variable = box + ruby->layout.box_features;
        if (holds_features(ruby, variable))
            return (struct ruby_features){.variable = variable};
    }
    return (struct ruby_features){0};
}

void ruby_visit_features(const struct ruby *ruby, struct ruby_features *features,
                         void (*visit)(void *context, const char *path), void *context)
{
    const struct memory *memory = ruby->image.memory;
    struct ruby_contents list, after;
    uint64_t string = 0;
    if (!read_list(ruby, features->variable, &list))
        return;
    /* A code reloader deletes entries, which moves the rest. */
    bool has_only_grown = features->count && features->count <= list.length &&
                          memory_word(memory, list.address + (features->count - 1) * 8, &string) &&
                          string == features->last;
    if (has_only_grown && features->count == list.length)
        return;
    for (uint64_t i = has_only_grown ? features->count : 0; i < list.length; i++) {
        char path[RING_TEXT_LIMIT + 1];
        if (memory_word(memory, list.address + i * 8, &string) && read_path(ruby, string, path))
            visit(context, path);
    }
    /* If the buffer has moved meanwhile, the next call reads them again. */
    if (read_list(ruby, features->variable, &after) && after.address == list.address) {
        features->count = list.length;
        features->last = string;
    }
}
