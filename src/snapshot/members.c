#include "members.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <jansson.h>
#include <string.h>

/* include/ruby/internal/fl_type.h */
enum {
    FLAG_FROZEN = 0x800,
};

void put_address(FILE *file, const char *before, uint64_t address)
{
    char text[sizeof("\"0x\"") + 16], *end = text + sizeof(text), *start = end;
    *--start = '"';
    do
        *--start = "0123456789abcdef"[address % 16];
    while (address /= 16);
    *--start = 'x';
    *--start = '0';
    *--start = '"';
    put(file, before);
    (void)fwrite_unlocked(start, 1, (size_t)(end - start), file);
}

void put_number(FILE *file, const char *before, uint64_t number)
{
    char text[20], *end = text + sizeof(text), *start = end;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    put(file, before);
    (void)fwrite_unlocked(start, 1, (size_t)(end - start), file);
}

struct error *put_text(FILE *file, const char *before, const char *bytes, size_t size)
{
    bool plain = true;
    for (size_t i = 0; i < size; i++)
        plain &= bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '"' && bytes[i] != '\\';
    put(file, before);
    if (plain) {
        (void)putc_unlocked('"', file);
        (void)fwrite_unlocked(bytes, 1, size, file);
        (void)putc_unlocked('"', file);
        return NULL;
    }

    AUTO_FREE char *valid = text_to_utf8(bytes, size);
    json_auto_t *string = json_string(valid);
    if (!string)
        return error_no_memory();
    (void)json_dumpf(string, file, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return NULL;
}

static const char *type_name(unsigned type)
{
    static const char *const names[TYPE_MASK + 1] = {
        [0x01] = "OBJECT", "CLASS",   "MODULE",   "FLOAT",           "STRING",         "REGEXP",
        "ARRAY",           "HASH",    "STRUCT",   "BIGNUM",          "FILE",           "DATA",
        "MATCH",           "COMPLEX", "RATIONAL", [0x14] = "SYMBOL", [0x1a] = "IMEMO", "NODE",
        "ICLASS"};
    return names[type] ? names[type] : "UNKNOWN";
}

static void put_storage(const struct dump_writer *writer, bool embedded)
{
    if (embedded)
        put(writer->file, ", \"embedded\":true");
    else if (writer->object.flags & writer->layout->shared_flag)
        put(writer->file, ", \"shared\":true");
}

static void put_imemo_type(const struct dump_writer *writer)
{
    char name[64];
    ruby_name_internal(writer->layout, (unsigned)writer->object.flags, name, sizeof(name));
    *strchr(name, ')') = '"';
    put(writer->file, ", \"imemo_type\":\"");
    put(writer->file, name + strlen("(imemo: "));
}

static void put_measures(const struct dump_writer *writer)
{
    const struct heap_object *object = &writer->object;
    FILE *file = writer->file;
    switch (object->flags & TYPE_MASK) {
    case TYPE_STRING:
        put_storage(writer, !(object->flags & STRING_NOT_EMBEDDED));
        put_number(file, ", \"bytesize\":", object->measure);
        if (object->flags & STRING_NOT_EMBEDDED && object->capacity != object->measure)
            put_number(file, ", \"capacity\":", object->capacity);
        if (object->digest)
            put_address(file, ", \"digest\":", object->digest);
        break;
    case TYPE_SYMBOL:
        put_number(file, ", \"bytesize\":", object->measure);
        break;
    case TYPE_ARRAY:
        put_number(file, ", \"length\":", object->measure);
        put_storage(writer, object->flags & ARRAY_EMBEDDED);
        break;
    case TYPE_HASH:
        put_number(file, ", \"size\":", object->measure);
        break;
    case TYPE_CLASS:
        if (object->flags & writer->layout->singleton_flag)
            put(file, ", \"singleton\":true");
        __attribute__((fallthrough));
    case TYPE_MODULE:
    case TYPE_ICLASS:
        if (object->measure > writer->layout->undefined)
            put_address(file, ", \"superclass\":", object->measure);
        break;
    case TYPE_FILE:
        if ((int32_t)object->measure >= 0)
            put_number(file, ", \"fd\":", (uint32_t)object->measure);
        break;
    case TYPE_IMEMO:
        put_imemo_type(writer);
        break;
    }
}

void put_object_start(const struct dump_writer *writer)
{
    const struct heap_object *object = &writer->object;
    unsigned type = object->flags & TYPE_MASK;
    FILE *file = writer->file;
    put_address(file, "{\"address\":", object->address);
    put(file, ", \"type\":\"");
    put(file, type_name(type));
    put(file, "\"");
    if (object->class)
        put_address(file, ", \"class\":", object->class);
    if (object->flags & FLAG_FROZEN)
        put(file, ", \"frozen\":true");
    put_measures(writer);
}

struct error *put_object_end(const struct dump_writer *writer)
{
    const struct heap_object *object = &writer->object;
    FILE *file = writer->file;
    struct origin origin;
    if (writer->origins && origins_find(writer->origins, object->address, &origin)) {
        TRY(put_text(file, ", \"file\":", origin.file, strlen(origin.file)));
        put_number(file, ", \"line\":", origin.line);
        put_number(file, ", \"generation\":", origin.generation);
    }
    if (object->memsize)
        put_number(file, ", \"memsize\":", object->memsize);
    uint64_t old = writer->layout->promoted_flags;
    /* The flags are written even when empty: the sheap gem finds a size only if a comma follows it.
     */
    put(file, (object->flags & old) == old ? ", \"flags\":{\"old\":true}" : ", \"flags\":{}");
    return NULL;
}
