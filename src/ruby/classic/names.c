/* Ruby 1.8.7 cannot name a class without allocating, so this reads its tables instead. It runs both
 * in the agent and outside, and so uses no libc. */
#include "memattach/ruby/classic_names.h"

#define CHAIN_LIMIT 4096
#define ANCESTOR_LIMIT 256
#define NESTING_LIMIT 8

/* ruby.h, st.h, st.c and parse.y */
enum {
    LAST_SPECIAL_CONSTANT = 6,
    SYMBOL_SHIFT = 8,
    ID_SCOPE_MASK = 7,
    ID_CONSTANT = 5,
    TEXT_LENGTH = 16,
    TEXT_POINTER = 24,
    TABLE_BIN_COUNT = 8,
    TABLE_BINS = 16,
    ENTRY_KEY = 8,
    ENTRY_VALUE = 16,
    ENTRY_NEXT = 24,
};

/* The chain of constants that leads from Object to a class. */
struct path_search {
    uint64_t wanted;
    uint64_t modules[NESTING_LIMIT], ids[NESTING_LIMIT];
    unsigned depth;
};

static uint64_t field(const struct classic_reader *reader, uint64_t base, uint64_t offset)
{
    uint64_t word = 0;
    return base && memory_word(reader->memory, base + offset, &word) ? word : 0;
}

static uint64_t flags_of(const struct classic_reader *reader, uint64_t value)
{
    return value % 8 || value <= LAST_SPECIAL_CONSTANT ? 0 : field(reader, value, 0);
}

static uint64_t type_of(const struct classic_reader *reader, uint64_t value)
{
    return flags_of(reader, value) & CLASSIC_TYPE_MASK;
}

static uint32_t bin_count(const struct classic_reader *reader, uint64_t table)
{
    return (uint32_t)field(reader, table, TABLE_BIN_COUNT);
}

static uint64_t first_in_bin(const struct classic_reader *reader, uint64_t table, uint64_t bin)
{
    return field(reader, field(reader, table, TABLE_BINS), bin * 8);
}

/* Looks up a key in an st_table whose keys are their own hashes. Returns 0 if it is absent. */
static uint64_t look_up(const struct classic_reader *reader, uint64_t table, uint64_t key)
{
    uint32_t bins = bin_count(reader, table);
    uint64_t entry = bins ? first_in_bin(reader, table, (uint32_t)key % bins) : 0;
    for (int steps = 0; entry && steps < CHAIN_LIMIT; steps++) {
        if (field(reader, entry, ENTRY_KEY) == key)
            return field(reader, entry, ENTRY_VALUE);
        entry = field(reader, entry, ENTRY_NEXT);
    }
    return 0;
}

static void append_byte(struct classic_text *text, char byte)
{
    if (text->length < sizeof(text->bytes))
        text->bytes[text->length++] = byte;
}

static void append_at_most(const struct classic_reader *reader, uint64_t address, uint64_t most,
                           struct classic_text *text)
{
    char byte = 0;
    for (uint64_t i = 0; address && i < most && i < sizeof(text->bytes); i++) {
        if (!memory_read(reader->memory, address + i, &byte, 1) || !byte)
            return;
        append_byte(text, byte);
    }
}

void classic_append(const struct classic_reader *reader, uint64_t address,
                    struct classic_text *text)
{
    append_at_most(reader, address, UINT64_MAX, text);
}

void classic_append_symbol(const struct classic_reader *reader, uint64_t id,
                           struct classic_text *text)
{
    classic_append(reader, look_up(reader, reader->naming->symbol_names, id), text);
}

/* `name` starts empty. */
static bool read_own_name(const struct classic_reader *reader, uint64_t module,
                          struct classic_text *name)
{
    uint64_t variables = field(reader, module, CLASSIC_VARIABLES);
    uint64_t path = look_up(reader, variables, reader->naming->path_id);
    if (type_of(reader, path) == CLASSIC_STRING) {
        append_at_most(reader, field(reader, path, TEXT_POINTER), field(reader, path, TEXT_LENGTH),
                       name);
    } else {
        uint64_t symbol = look_up(reader, variables, reader->naming->class_id_id);
        classic_append_symbol(reader, symbol >> SYMBOL_SHIFT, name);
    }
    return name->length;
}

static bool can_enter(const struct classic_reader *reader, const struct path_search *search,
                      uint64_t value)
{
    for (unsigned i = 0; i < search->depth; i++)
        if (search->modules[i] == value)
            return false;
    uint64_t type = type_of(reader, value);
    return search->depth < NESTING_LIMIT && (type == CLASSIC_CLASS || type == CLASSIC_MODULE);
}

static bool search_constants(struct classic_reader *reader, uint64_t module,
                             struct path_search *search)
{
    unsigned level = search->depth++;
    search->modules[level] = module;
    uint64_t table = field(reader, module, CLASSIC_VARIABLES);
    for (uint32_t bin = bin_count(reader, table); bin-- && reader->steps-- > 0;) {
        for (uint64_t entry = first_in_bin(reader, table, bin); entry && reader->steps-- > 0;
             entry = field(reader, entry, ENTRY_NEXT)) {
            search->ids[level] = field(reader, entry, ENTRY_KEY);
            if ((search->ids[level] & ID_SCOPE_MASK) != ID_CONSTANT)
                continue;
            uint64_t value = field(reader, entry, ENTRY_VALUE);
            if (value == search->wanted ||
                (can_enter(reader, search, value) && search_constants(reader, value, search)))
                return true;
        }
    }
    search->depth--;
    return false;
}

/* After `Point = Struct.new(:x)` the class has no name until Ruby is asked for one, and looks for
 * it among the constants. */
static bool find_name(struct classic_reader *reader, uint64_t class_object,
                      struct classic_text *name)
{
    if (read_own_name(reader, class_object, name))
        return true;
    struct path_search search;
    search.wanted = class_object;
    search.depth = 0;
    if (!search_constants(reader, reader->naming->root_class, &search))
        return false;
    unsigned level = search.depth - 1;
    while (level && !read_own_name(reader, search.modules[level], name))
        level--;
    for (; level < search.depth; level++) {
        for (int colons = level ? 2 : 0; colons; colons--)
            append_byte(name, ':');
        classic_append_symbol(reader, search.ids[level], name);
    }
    return true;
}

bool classic_name_class(struct classic_reader *reader, uint64_t class_object,
                        struct classic_text *name)
{
    bool is_own = true;
    name->length = 0;
    for (int steps = 0; steps < ANCESTOR_LIMIT; steps++) {
        uint64_t flags = flags_of(reader, class_object), type = flags & CLASSIC_TYPE_MASK;
        if (type != CLASSIC_CLASS && type != CLASSIC_ICLASS)
            break;
        if (type == CLASSIC_CLASS && !(flags & reader->naming->singleton_flag)) {
            if (find_name(reader, class_object, name))
                break;
            is_own = false;
        }
        class_object = field(reader, class_object, CLASSIC_SUPERCLASS);
    }
    return is_own;
}
