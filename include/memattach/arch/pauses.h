/* Where the GC stops the program and lets it go on. The stores that set and clear during_gc are too
 * short to replace, so the flag is looked at in the first suitable places after each. */
#pragma once

#include "memattach/arch/sites.h"

struct pause_sites {
    /* Each has one instruction, which follows its hook. It may be a direct call. */
    struct VEC(struct detour) list;
};

/* `sites` starts zeroed, and gets none of the instructions that `taken` changes or moves. */
MUST_CHECK struct error *ruby_find_pauses(struct pause_sites *sites, const struct image *image,
                                          uint64_t flags_offset, const struct ruby_sites *taken);
