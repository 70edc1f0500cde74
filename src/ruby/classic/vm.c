/* Where the variables of Ruby 1.8.7 are. */
#include "memattach/arch/code.h"
#include "memattach/base/scope.h"
#include "memattach/os/elf/local_symbols.h"
#include "memattach/ruby/classic.h"

#include <string.h>

/* FL_USER0, FL_USER2 in ruby.h. Ruby Enterprise Edition has all of these one bit higher. */
#define STOCK_SINGLETON_FLAG 0x800U
#define SHARED_FLAG_SHIFT 2

/* parse.y numbers names from the last token on, and those of interest are among the first. */
#define EARLY_IDS 4096
#define LOCAL_ID(serial) ((serial) << 3 | 1)

static struct error *not_started(void)
{
    return error_of(ERROR_AGAIN, "its VM has not started");
}

/* A program that embeds Ruby can have its own copy of a variable, which the GOT then points to. */
static uint64_t exported_variable(const struct image *image, const char *name)
{
    uint64_t address;
    VEC_EACH (import, &image->imports)
        if (!strcmp(import->name, name) && memory_word(image->memory, import->slot, &address))
            return address;
    return image_symbol(image, name);
}

static uint64_t word_at(const struct image *image, uint64_t address)
{
    uint64_t word;
    return memory_word(image->memory, address, &word) ? word : 0;
}

static uint64_t root_class(const struct image *image)
{
    return word_at(image, exported_variable(image, "rb_cObject"));
}

struct error *classic_choose_layout(struct ruby *ruby)
{
    const struct image *image = &ruby->image;
    uint64_t metaclass = word_at(image, root_class(image) + OBJECT_CLASS);
    uint32_t singleton =
        word_at(image, metaclass) & (STOCK_SINGLETON_FLAG | STOCK_SINGLETON_FLAG << 1);
    if (__builtin_popcount(singleton) != 1)
        return not_started();
    ruby->layout = (struct ruby_layout){.is_classic = true,
                                        .singleton_flag = (uint16_t)singleton,
                                        .shared_flag = (uint16_t)(singleton << SHARED_FLAG_SHIFT)};
    return NULL;
}

/* The address of a local symbol; 0 unless exactly one has this name. */
static uint64_t sole_variable(const struct local_symbols *symbols, const struct image *image,
                              const char *name)
{
    int cursor = 0;
    uint64_t value, other;
    bool sole = local_symbols_next(symbols, name, &cursor, &value) &&
                !local_symbols_next(symbols, name, &cursor, &other);
    return sole && range_has(image->range, image->bias + value) ? image->bias + value : 0;
}

/* util.c has a `freelist` too. */
static struct error *find_freelist(const struct local_symbols *symbols, const struct image *image,
                                   uint64_t *freelist)
{
    uint64_t value;
    for (int cursor = 0; local_symbols_next(symbols, "freelist", &cursor, &value);) {
        *freelist = image->bias + value;
        if (code_uses_variable(image, image_symbol(image, "rb_newobj"), *freelist))
            return NULL;
    }
    return error_new("its Ruby has no rb_newobj that uses a variable named freelist");
}

static struct error *find_variables(struct classic_addresses *at, const struct image *image,
                                    const struct local_symbols *symbols)
{
    const struct {
        const char *name;
        uint64_t *address;
        bool exported;
    } wanted[] = {
        {"during_gc", &at->during_gc, false},
        {"deferred_final_list", &at->deferred_final_list, false},
        {"sym_rev_tbl", &at->naming.symbol_names, false},
        {"ruby_current_node", &at->current_node, true},
        {"ruby_sourcefile", &at->source_file, true},
        {"ruby_sourceline", &at->source_line, true},
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        *wanted[i].address = wanted[i].exported ? exported_variable(image, wanted[i].name)
                                                : sole_variable(symbols, image, wanted[i].name);
        if (!*wanted[i].address)
            return error_new("its Ruby does not have exactly one variable named %s",
                             wanted[i].name);
    }
    at->naming.symbol_names = word_at(image, at->naming.symbol_names);
    at->counter = sole_variable(symbols, image, "allocated_objects");
    return find_freelist(symbols, image, &at->freelist);
}

static bool text_is(const struct classic_text *text, const char *wanted)
{
    return text->length == strlen(wanted) && !memcmp(text->bytes, wanted, text->length);
}

/* Reading Object's name verifies that the tables have the layout that the agent will assume. */
static struct error *find_ids(struct classic_naming *naming, const struct memory *memory)
{
    struct classic_reader reader = {memory, naming, 0};
    struct classic_text name;
    for (uint64_t serial = 0; serial < EARLY_IDS && !(naming->path_id && naming->class_id_id);
         serial++) {
        name.length = 0;
        classic_append_symbol(&reader, LOCAL_ID(serial), &name);
        if (text_is(&name, "__classpath__"))
            naming->path_id = LOCAL_ID(serial);
        else if (text_is(&name, "__classid__"))
            naming->class_id_id = LOCAL_ID(serial);
    }
    classic_name_class(&reader, naming->root_class, &name);
    if (!naming->path_id || !naming->class_id_id || !text_is(&name, "Object"))
        return error_of(ERROR_AGAIN, "the names of its classes are not where Ruby 1.8.7 has them");
    return NULL;
}

struct error *classic_locate(struct classic_addresses *at, const struct ruby *ruby, int file)
{
    const struct image *image = &ruby->image;
    AUTO(local_symbols_deinit) struct local_symbols symbols = {0};
    TRY(error_prefix(local_symbols_init(&symbols, file), "%s cannot be read: ", ruby->path));
    uint64_t unused;
    if (!local_symbols_next(&symbols, "freelist", &(int){0}, &unused))
        return error_new("%s is stripped, and with Ruby " CLASSIC_VERSION " memattach needs the "
                         "local symbols. Run the program on a build that has them",
                         ruby->path);

    *at = (struct classic_addresses){
        .naming = {.singleton_flag = ruby->layout.singleton_flag, .root_class = root_class(image)}};
    TRY(find_variables(at, image, &symbols));
    return find_ids(&at->naming, image->memory);
}

bool classic_vm_read(const struct ruby_vm *vm, struct ruby_counters *counters)
{
    const struct memory *memory = vm->ruby->image.memory;
    uint64_t allocated = 0, gcs;
    if ((vm->at.counters[0] && !memory_word(memory, vm->at.counters[0], &allocated)) ||
        !memory_word(memory, vm->at.gc_count, &gcs))
        return false;
    *counters = (struct ruby_counters){.allocated = allocated, .gcs = gcs, .major_gcs = gcs};
    return true;
}
