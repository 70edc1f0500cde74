/* Names each kind of object as a profile does. */
#include "builder.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <ctype.h>

#define MOST_ANCESTORS 256

static const char *text_of(const struct builder *builder, uint32_t id)
{
    return intern_key(&builder->heap->texts, id);
}

/* Up to 2.7, an anonymous class is dumped as "#<Class:0x...>". */
static const char *lasting_name(const struct builder *builder, uint32_t id)
{
    return strncmp(text_of(builder, id), "#<", 2) ? text_of(builder, id) : "";
}

/* The nearest class that has a name, or "". */
static const char *class_name_at(const struct builder *builder, uint64_t address, bool *anonymous)
{
    for (int i = 0; address && i < MOST_ANCESTORS; i++) {
        uint32_t node = builder_find(builder, address);
        if (node == HEAP_NONE)
            break;
        const struct kind_key *key =
            intern_key(&builder->kind_keys, builder->heap->nodes.items[node].kind);
        const char *name =
            lasting_name(builder, key->real_class_name ? key->real_class_name : key->own_name);
        if (key->type == HEAP_CLASS && *name)
            return name;
        *anonymous |= key->type == HEAP_CLASS && !key->singleton;
        address = key->superclass;
    }
    return "";
}

/* Malloc'ed, or null. */
static char *format_name(const struct builder *builder, const struct kind_key *key)
{
    const char *detail = text_of(builder, key->detail);
    switch (key->type) {
    case HEAP_ROOT:
        return text_format("(roots)");
    case HEAP_CLASS:
        return text_format(key->singleton ? "(singleton class)" : "Class");
    case HEAP_MODULE:
        return text_format("Module");
    case HEAP_ICLASS:
        return text_format("(included module)");
    case HEAP_IMEMO:
        return text_format("(imemo: %s)", detail);
    }
    if (!key->class_address) {
        /* Ruby dumps a type as "ARRAY", which a profile calls "Array". */
        char *name = text_format("(hidden %s)", detail);
        for (size_t i = strlen("(hidden X"); name && key->type != HEAP_DATA && name[i]; i++)
            name[i] = (char)tolower((unsigned char)name[i]);
        return name;
    }
    bool anonymous = false;
    const char *named = class_name_at(builder, key->class_address, &anonymous);
    if (!*named)
        return text_format("(anonymous)");
    return text_format(anonymous ? "(anonymous < %s)" : "%s", named);
}

struct error *builder_name_kinds(struct builder *builder)
{
    struct heap *heap = builder->heap;
    for (uint32_t id = 0; id < builder->kind_keys.entries.count; id++) {
        const struct kind_key *key = intern_key(&builder->kind_keys, id);
        struct heap_kind kind = {.own_name = lasting_name(builder, key->own_name),
                                 .detail = text_of(builder, key->detail),
                                 .type = key->type,
                                 .shared = key->shared};
        kind.hidden = heap_is_module(&kind) ? key->singleton : !key->class_address;
        AUTO_FREE char *name = format_name(builder, key);
        TRY(name ? intern_string(&heap->texts, name, &kind.name) : error_no_memory());
        TRY(VEC_PUSH(&heap->kinds, kind));
    }
    return NULL;
}
