/* The structures of Ruby 1.8.7, and the names of its classes. Its agent includes this too. */
#pragma once

#include "memattach/base/memory.h"
#include "memattach/protocol/ring.h"

/* ruby.h */
enum classic_type {
    CLASSIC_CLASS = 0x03,
    CLASSIC_ICLASS = 0x04,
    CLASSIC_MODULE = 0x05,
    CLASSIC_STRING = 0x07,
    CLASSIC_ARRAY = 0x09,
    CLASSIC_FIRST_INTERNAL = 0x3b, /* from here on, the second word of a slot is no class */
    CLASSIC_VARMAP = 0x3d,
    CLASSIC_SCOPE = 0x3e,
    CLASSIC_NODE = 0x3f,
    CLASSIC_TYPE_MASK = 0x3f,
};

/* Byte offsets, from ruby.h, node.h and gc.c. */
enum {
    CLASSIC_NEXT_FREE = 8,
    CLASSIC_NODE_FILE = 8,
    CLASSIC_VARIABLES = 16, /* of a class or module: its constants and its name */
    CLASSIC_SUPERCLASS = 32,
    CLASSIC_SLOT = 40,
};

/* A node's line is this far above FL_SINGLETON in its flags. */
#define CLASSIC_LINE_SHIFT 8

/* What is needed to read names. All but the flag are 0 until they are found. */
struct classic_naming {
    uint64_t singleton_flag;
    uint64_t root_class;           /* Object */
    uint64_t symbol_names;         /* the table from IDs to C strings */
    uint64_t path_id, class_id_id; /* of __classpath__ and __classid__ */
};

struct classic_text {
    uint16_t length;
    char bytes[RING_TEXT_LIMIT];
};

struct classic_reader {
    const struct memory *memory;
    const struct classic_naming *naming;
    /* The budget of a search among constants: how many more table entries it may look at. */
    int64_t steps;
};

static inline uint64_t classic_class_in(const uint64_t *slot)
{
    uint64_t type = slot[0] & CLASSIC_TYPE_MASK;
    return type && type != CLASSIC_ICLASS && type < CLASSIC_FIRST_INTERNAL ? slot[1] : 0;
}

/* Appends the C string at `address`, as far as it fits. */
void classic_append(const struct classic_reader *reader, uint64_t address,
                    struct classic_text *text);
void classic_append_symbol(const struct classic_reader *reader, uint64_t id,
                           struct classic_text *text);

/* False if the class is anonymous, and `name` is that of its nearest named superclass. A value that
 * is not a class gets an empty name. */
bool classic_name_class(struct classic_reader *reader, uint64_t class_object,
                        struct classic_text *name);
