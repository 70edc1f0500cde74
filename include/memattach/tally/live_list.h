/* A copy of the objects and malloc blocks that a tally holds as live, at one moment. */
#pragma once

#include "memattach/tally/tally.h"

struct live_item {
    uint64_t address, size; /* an object's size is that of its slot */
    uint32_t site;          /* index in the list's sites */
    uint32_t generation;    /* the GC count at its allocation */
};

/* The texts are untrusted bytes, and belong to the list. */
struct live_site {
    const char *file;
    const char *class_name;         /* of objects */
    const char *library, *function; /* that called malloc */
    uint32_t line, type;
};

struct live_items VEC(struct live_item);

/* A zeroed one is empty. */
struct live_list {
    struct live_items objects, blocks; /* in no order */
    struct VEC(struct live_site) sites;
    struct intern_table texts;
    uint64_t older_frees; /* of blocks from before the attach, so far */
};

MUST_CHECK struct error *live_list_init(struct live_list *list, const struct tally *tally,
                                        bool with_objects);
void live_list_deinit(struct live_list *list);

/* Whether a block of an earlier list is still live. */
bool tally_has_block(const struct tally *tally, const struct live_item *block);
