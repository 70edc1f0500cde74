/* One object's records. If a C extension's callback crashes, only that part of them is lost. */
#include "agent.h"

#define LONGEST_SHARED_DIGESTED 256

/* rb_memhash is SipHash, keyed with a secret of the process. The salt keeps a digest from being
 * matched with a String#hash that the program has shown to someone. */
static void digest(uint64_t argument)
{
    struct heap_object *object = pointer_to(argument);
    struct text text = text_of(object->address);
    /* Many Strings can share one long buffer, which has its own digest, and a buffer that Ruby does
     * not own may be a mapped file. */
    bool is_apart = object->flags & STRING_NOT_EMBEDDED;
    if (is_apart && (object->flags & config.layout.shared_flag ? text.size > LONGEST_SHARED_DIGESTED
                                                               : object->flags & STRING_NOT_OWNED))
        return;
    uint64_t words[] = {config.digest_salt[0], config.digest_salt[1],
                        object->flags >> ENCODING_SHIFT & ENCODING_MASK,
                        VM(rb_memhash, (uintptr_t)text.bytes, text.size)};
    object->digest = VM(rb_memhash, (uintptr_t)words, sizeof(words));
}

static void measure(uint64_t argument)
{
    struct heap_object *object = pointer_to(argument);
    uint64_t address = object->address;
    switch (object->flags & TYPE_MASK) {
    case TYPE_STRING:
        object->measure = text_of(address).size;
        object->capacity = VM(rb_str_capacity, address);
        break;
    case TYPE_SYMBOL:
        object->measure = text_of(VM(rb_sym2str, address)).size;
        break;
    case TYPE_ARRAY:
        object->measure = items_of(address).length;
        break;
    case TYPE_HASH:
        object->measure = VM(rb_hash_size, address) >> 1;
        break;
    case TYPE_CLASS:
    case TYPE_MODULE:
    case TYPE_ICLASS:
        object->measure = VM(rb_class_get_superclass, address);
        break;
    case TYPE_FILE: {
        uint64_t io = word_at(address + FILE_POINTER);
        object->measure = io ? word_at(io + config.layout.io_descriptor) : UINT64_MAX;
        break;
    }
    }
    /* A page starts with a pointer to its description, which starts with the size of its slots. */
    batch.slot_bytes += config.layout.slots_vary
                            ? (uint16_t)word_at(word_at(address & ~(uint64_t)HEAP_PAGE_MASK))
                            : SMALLEST_SLOT;
    object->memsize = VM(rb_obj_memsize_of, address);
}

static bool put_text(enum heap_text kind, struct text text)
{
    if (text.bytes)
        put_record(RECORD_TEXT, kind, NULL, text);
    return text.bytes;
}

static void put_names(uint64_t module)
{
    if (put_text(TEXT_NAME, text_of(VM(rb_class_path_cached, module))))
        return;
    uint64_t real = VM(rb_class_real, module);
    if (real && real != module)
        put_text(TEXT_REAL_CLASS_NAME, text_of(VM(rb_class_path_cached, real)));
}

static void put_texts(uint64_t object)
{
    unsigned type = type_of(object);
    if (type == TYPE_CLASS || type == TYPE_MODULE)
        put_names(object);
    else if (type == TYPE_DATA)
        put_text(TEXT_STRUCT, struct_name(object));
    else if (config.strings && (type == TYPE_STRING || type == TYPE_SYMBOL))
        put_text(TEXT_VALUE, text_of(type == TYPE_STRING ? object : VM(rb_sym2str, object)));
}

static void follow(uint64_t reference, const struct heap_object *from)
{
    if (visit(reference) && reference != from->class)
        put_reference(reference);
}

static void put_references(uint64_t argument)
{
    const struct heap_object *object = pointer_to(argument);
    VM(rb_objspace_reachable_objects_from, object->address, (uintptr_t)follow, argument);
}

void describe(uint64_t address)
{
    struct heap_object object = {.address = address, .flags = word_at(address)};
    if (type_of(address) != TYPE_IMEMO)
        object.class = word_at(address + OBJECT_CLASS);
    batch.unsized += !attempt(measure, (uintptr_t)&object);
    if (type_of(address) == TYPE_STRING && config.digest_salt[0])
        attempt(digest, (uintptr_t)&object);
    put_record(RECORD_OBJECT, 0, NULL, (struct text){(const char *)&object, sizeof(object)});

    bool named = attempt(put_texts, address);
    batch.unread += !attempt(put_references, (uintptr_t)&object);
    batch.unlabelled += !attempt(put_labels, address) || !named;
    put_limit();
    /* The newest frame of a thread that was running may be half pushed. It then has no stack. */
    attempt(put_places, address);
}
