#include "memattach/os/elf/local_symbols.h"

#include <gelf.h>
#include <string.h>

#define TABLE_LIMIT (UINT64_C(1) << 28)

struct error *local_symbols_init(struct local_symbols *symbols, int file)
{
    /* Not mapped, or the file's owner could shorten it and kill us with SIGBUS. */
    elf_version(EV_CURRENT);
    symbols->elf = elf_begin(file, ELF_C_READ, NULL);
    if (elf_kind(symbols->elf) != ELF_K_ELF)
        return error_new("it is not an ELF file");
    for (Elf_Scn *section = NULL; (section = elf_nextscn(symbols->elf, section));) {
        GElf_Shdr header, names;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        if (!gelf_getshdr(elf_getscn(symbols->elf, header.sh_link), &names) ||
            header.sh_size > TABLE_LIMIT || names.sh_size > TABLE_LIMIT ||
            names.sh_flags & SHF_COMPRESSED)
            return error_new("its symbol table is damaged, or larger than 256 MB");
        symbols->table = elf_getdata(section, NULL);
        symbols->names = header.sh_link;
        break;
    }
    return NULL;
}

void local_symbols_deinit(struct local_symbols *symbols)
{
    elf_end(symbols->elf);
    *symbols = (struct local_symbols){0};
}

bool local_symbols_next(const struct local_symbols *symbols, const char *name, int *cursor,
                        uint64_t *value)
{
    size_t length = strlen(name);
    for (GElf_Sym symbol; gelf_getsym(symbols->table, (*cursor)++, &symbol);) {
        const char *found = elf_strptr(symbols->elf, symbols->names, symbol.st_name);
        if (found && symbol.st_shndx != SHN_UNDEF && !strncmp(found, name, length) &&
            (!found[length] || found[length] == '.')) {
            *value = symbol.st_value;
            return true;
        }
    }
    return false;
}
