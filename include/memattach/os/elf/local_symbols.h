/* The symbols that only a file's .symtab has. It is not mapped, and stripping removes it. */
#pragma once

#include "memattach/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct local_symbols {
    struct Elf *elf;
    void *table;  /* an Elf_Data, or null if the file is stripped */
    size_t names; /* the section that has them */
};

/* `symbols` starts zeroed, and `file` must stay open as long as it is used. */
MUST_CHECK struct error *local_symbols_init(struct local_symbols *symbols, int file);
void local_symbols_deinit(struct local_symbols *symbols);

/* Several can have one name, so this finds the next from `cursor`, which starts at 0. A suffix that
 * the compiler has added after a dot does not count. `value` is an address in the file. */
bool local_symbols_next(const struct local_symbols *symbols, const char *name, int *cursor,
                        uint64_t *value);
