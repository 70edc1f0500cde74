#include "memattach/os/elf/function_names.h"
#include "memattach/base/scope.h"
#include "memattach/os/elf/local_symbols.h"

#include <gelf.h>
#include <string.h>

#define NAME_LIMIT 1024

static struct error *add(struct function_names *names, const struct image *image,
                         const GElf_Sym *symbol, const char *name, size_t capacity)
{
    if (!name || GELF_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
        !symbol->st_size)
        return NULL;
    size_t length = strnlen(name, MIN(capacity, NAME_LIMIT));
    const char *dot = length ? memchr(name + 1, '.', length - 1) : NULL;
    /* In a Rust name, two dots stand for "::". */
    while (dot && dot + 1 < name + length && dot[1] == '.')
        dot = memchr(dot + 2, '.', (size_t)(name + length - dot - 2));
    uint64_t start = image->bias + symbol->st_value;
    uint32_t id = 0;
    TRY(intern(&names->texts, name, dot ? (size_t)(dot - name) : length, &id));
    return VEC_PUSH(&names->list, (struct function_name){{start, start + symbol->st_size},
                                                         intern_key(&names->texts, id)});
}

static struct error *add_all(struct function_names *names, const struct image *image, int file)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(image->symbols, i, &symbol); i++)
        if (symbol.st_name < image->names_size)
            TRY(add(names, image, &symbol, image->names + symbol.st_name,
                    image->names_size - symbol.st_name));
    AUTO(local_symbols_deinit) struct local_symbols local = {0};
    if (file >= 0)
        TRY(local_symbols_init(&local, file));
    for (int i = 0; gelf_getsym(local.table, i, &symbol); i++)
        TRY(add(names, image, &symbol, elf_strptr(local.elf, local.names, symbol.st_name),
                SIZE_MAX));
    return NULL;
}

/* Of a function's names the plainest comes last, and is the one that is found. */
static int compare_names(const void *left, const void *right)
{
    const struct function_name *a = left, *b = right;
    if (a->range.start != b->range.start)
        return COMPARE(a->range.start, b->range.start);
    int result = COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
    return result ? result : strcmp(b->name, a->name);
}

struct error *function_names_init(struct function_names *names, const struct image *image, int file)
{
    struct error *error = add_all(names, image, file);
    VEC_SORT(&names->list, compare_names);
    return error;
}

void function_names_deinit(struct function_names *names)
{
    vec_deinit(&names->list);
    intern_deinit(&names->texts);
}

const char *function_names_find(const struct function_names *names, uint64_t address)
{
    size_t low = 0;
    for (size_t high = names->list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (names->list.items[middle].range.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct function_name *found = low ? &names->list.items[low - 1] : NULL;
    return found && range_has(found->range, address) ? found->name : NULL;
}
