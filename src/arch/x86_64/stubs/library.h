/* What the two kinds of hook on a library share. A wrapper gets the true callee in r11, with r10
 * and the flags undefined. */
#pragma once

#include "detours.h"
#include "memattach/arch/library.h"

/* The injection's code after what is used. area_keep() makes it used. */
struct x86_code library_spare_code(const struct library *library);

/* The displacement of a call or jump through a slot. */
struct slot_use {
    uint64_t address;
    int32_t original;
};

/* Whether one whole write can point it at `cell`, which then makes it `replacement`. */
bool slot_use_can_read(struct slot_use use, uint64_t cell, int32_t *replacement);

/* Journals a word that holds `target`, in reach of all the library's code, and with a `use` in a
 * place that the use can be pointed at. `cell` is 0 if none fits. */
MUST_CHECK struct error *library_add_cell(struct library *library, uint64_t target,
                                          const struct slot_use *use, uint64_t *cell);
