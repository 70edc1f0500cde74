/* An ELF program or library as it is mapped in a process, so that it does not matter where the
 * file is, or whether it still exists. Addresses are those of the process. Parts are copied when
 * they are first needed, and nothing in them is trusted. */
#pragma once

#include "memattach/base/memory.h"
#include "memattach/base/vec.h"

struct range {
    uint64_t start, end;
};

static inline bool range_has(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

struct addresses VEC(uint64_t);

bool addresses_have(const struct addresses *addresses, uint64_t address);
/* Does nothing if it is there already. */
MUST_CHECK struct error *addresses_add(struct addresses *addresses, uint64_t address);

struct segment {
    struct range range; /* the part that comes from the file */
    uint64_t offset;
    bool executable, writable;
};

/* A GOT slot that the dynamic linker fills with a symbol's address. */
struct import {
    uint64_t slot;
    const char *name;
};

struct image {
    const struct memory *memory;
    struct range range; /* all of it, with its zeroed data */
    uint64_t bias;      /* what is added to the addresses in the file */
    struct VEC(struct segment) segments;
    struct VEC(struct import) imports; /* in order of slot */

    struct Elf *elf;
    uint8_t *file;
    size_t file_size;
    bool *copied;
    struct range dynamic;
    uint64_t unwind_index;
    void *symbols; /* an Elf_Data */
    size_t symbol_count;
    const char *names;
    size_t names_size;
};

/* Reads the headers of the image whose first byte is at `start`. `memory` must outlive it. */
MUST_CHECK struct error *image_init(struct image *image, const struct memory *memory,
                                    uint64_t start);
/* The same, and its dynamic symbols and imports too. */
MUST_CHECK struct error *image_load(struct image *image, const struct memory *memory,
                                    uint64_t start);
/* Takes a zeroed one too. */
void image_deinit(struct image *image);
/* Gives back the memory of our copy of its code, into which no pointer may be left. */
void image_forget_code(const struct image *image);

/* From its first writable segment to the end of its zeroed data. */
struct range image_variables(const struct image *image);
const struct segment *image_segment(const struct image *image, uint64_t address);
/* Null unless all `size` bytes lie in one segment and can be read. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size);
/* Copies them, and is false where image_bytes() is null. */
bool image_read(const struct image *image, uint64_t address, void *into, size_t size);
/* The first address of these bytes in a read-only segment, or only in an executable one; or 0. */
uint64_t image_find_bytes(const struct image *image, const void *bytes, size_t size,
                          bool executable);

/* The address of an exported symbol, or 0. This and the next two need image_load(). */
uint64_t image_symbol(const struct image *image, const char *name);
/* The bounds of the exported function around `address`, by its symbol's size. */
bool image_exported_function(const struct image *image, uint64_t address, struct range *function);
/* The name of the symbol whose address a GOT slot holds, or null. */
const char *image_import_at(const struct image *image, uint64_t slot);

/* The bounds of the function, or split-off part of one, around `address`. They come from the
 * unwind tables, which stripping leaves alone; or else, as in musl's libc, from the symbols. */
bool image_function(const struct image *image, uint64_t address, struct range *function);
/* Whether an exception that passes through it may run code of its own, such as a destructor. */
bool image_function_has_handlers(const struct image *image, uint64_t address);
