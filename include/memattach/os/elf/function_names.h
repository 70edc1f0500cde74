/* The names of an image's functions, by address. */
#pragma once

#include "memattach/base/intern.h"
#include "memattach/os/elf/image.h"

struct function_name {
    struct range range;
    const char *name;
};

struct function_names {
    struct VEC(struct function_name) list; /* in order of address */
    struct intern_table texts;
};

/* From the dynamic symbols, which must be loaded, and the .symtab of `file` unless that is -1.
 * `names` starts zeroed, and after an error has some of them. */
MUST_CHECK struct error *function_names_init(struct function_names *names,
                                             const struct image *image, int file);
void function_names_deinit(struct function_names *names);

/* Null if no symbol covers the address. A suffix that the compiler has added is left out. */
const char *function_names_find(const struct function_names *names, uint64_t address);
