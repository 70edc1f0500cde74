/* One library that is being hooked. */
#pragma once

#include "memattach/arch/x86_64/emit.h"
#include "memattach/inject/imports.h"

struct library {
    struct image image;
    struct injection *injection;
    struct VEC(struct range) slack; /* mapped, but part of no segment */
};

/* `library` starts zeroed. An error means that no loaded library starts there. */
MUST_CHECK struct error *library_init(struct library *library, struct injection *injection,
                                      const struct memory *memory, uint64_t start);
void library_deinit(struct library *library);

/* The injection's code after what is used. library_keep_code() makes it used, unless it failed. */
struct x86_code library_spare_code(const struct library *library);
bool library_keep_code(struct library *library, const struct x86_code *code);

/* The displacement of a call or jump through a slot. */
struct slot_use {
    uint64_t address;
    int32_t original;
};

/* Whether one whole write can point it at `cell`, which then makes it `replacement`. */
bool slot_use_can_read(struct slot_use use, uint64_t cell, int32_t *replacement);

/* Journals a word that holds `target`, in reach of all the library's code, and with a `use` in a
 * place that this can read. `cell` is 0 if there is no room for one. */
MUST_CHECK struct error *library_add_cell(struct library *library, uint64_t target,
                                          const struct slot_use *use, uint64_t *cell);

/* calls.c: hooks the calls through its slots, for those of `hooks` that have a wrapper. */
MUST_CHECK struct error *hook_calls(struct library *library, struct import_hook *hooks,
                                    size_t count, struct import_facts *facts);
/* entries.c: hooks one of its own functions, if that can be done. */
MUST_CHECK struct error *hook_entry(struct library *library, uint64_t entry, uint64_t wrapper,
                                    bool *hooked);
