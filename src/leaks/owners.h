/* Finds out which object each new malloc block belongs to, by following the pointers in objects and
 * in their blocks. A dead object's blocks look like a leak until the GC frees them, which for an
 * old object can take hours. It only reads the process, which keeps running. */
#pragma once

#include "memattach/model/heap.h"
#include "memattach/os/proc/resident.h"
#include "memattach/ruby/ruby.h"
#include "memattach/tally/live_list.h"

enum ownership {
    OWNED_BY_NONE,
    OWNED_BY_DEAD,
    OWNED_BY_REACHABLE,
    OWNED_AS_HEAP_PAGE, /* older Rubies get their heap pages from malloc */
};

struct owner {
    uint64_t address;
    uint32_t node;       /* in the snapshot; HEAP_NONE for a dead object */
    uint32_t site;       /* in the live list; HEAP_NONE for an object older than the attach */
    uint32_t generation; /* 0 for such an object */
    uint16_t slot_size;
    bool is_buffer, is_wrapper; /* a String or an Array; an object around a C struct */
};

struct claim {
    enum ownership ownership;
    uint32_t owner; /* index in `objects`, if an object owns the block */
};

/* A zeroed one is empty. */
struct owners {
    struct VEC(struct owner) objects;
    struct claim *claims; /* in the order of the list's blocks */
};

/* Sorts the list's blocks. `heap` is a snapshot from just before the list was made; with null,
 * every new object counts as reachable, and no older one is looked at. */
MUST_CHECK struct error *owners_init(struct owners *owners, struct live_list *list,
                                     const struct heap *heap, const struct ruby *ruby,
                                     struct resident_pages *pages);
void owners_deinit(struct owners *owners);
