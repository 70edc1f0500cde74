/* Names each kind of object as a profile does. */
#include "builder.h"
#include "memattach/base/scope.h"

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

static int format_name(const struct builder *builder, const struct kind_key *key, char **name)
{
    const char *detail = text_of(builder, key->detail);
    switch (key->type) {
    case HEAP_ROOT:
        return asprintf(name, "(roots)");
    case HEAP_CLASS:
        return asprintf(name, key->singleton ? "(singleton class)" : "Class");
    case HEAP_MODULE:
        return asprintf(name, "Module");
    case HEAP_ICLASS:
        return asprintf(name, "(included module)");
    case HEAP_IMEMO:
        return asprintf(name, "(imemo: %s)", detail);
    }
    if (!key->class_address && key->type == HEAP_DATA)
        return asprintf(name, "(hidden %s)", detail);
    if (!key->class_address) {
        int size = asprintf(name, "(hidden %s)", detail);
        for (int i = (int)strlen("(hidden X"); i < size; i++)
            (*name)[i] = (char)tolower((unsigned char)(*name)[i]);
        return size;
    }
    bool anonymous = false;
    const char *named = class_name_at(builder, key->class_address, &anonymous);
    if (!*named)
        return asprintf(name, "(anonymous)");
    return asprintf(name, anonymous ? "(anonymous < %s)" : "%s", named);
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
        char *formatted;
        if (format_name(builder, key, &formatted) < 0)
            return error_no_memory();
        AUTO_FREE char *name = formatted;
        TRY(intern_string(&heap->texts, name, &kind.name));
        TRY(VEC_PUSH(&heap->kinds, kind));
    }
    return NULL;
}
