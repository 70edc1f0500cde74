/* The rows of two profiles, side by side. */
#pragma once

#include "memattach/analysis/rows.h"

struct change {
    const struct row *row;                       /* the later profile's, if it has one */
    bool is_gone;                                /* the row is the earlier profile's */
    const struct profile_counts *before, *after; /* never null */
    bool estimated;
};

/* The rows that differ, by the size of the change in either direction. */
struct changes {
    struct VEC(struct change) list;
    struct rows before, after;
};

/* `changes` starts zeroed, and needs changes_deinit() also after an error. */
MUST_CHECK struct error *changes_init(struct changes *changes, const struct selection *before,
                                      const struct selection *after, enum rows_grouping by,
                                      enum rows_order order);
void changes_deinit(struct changes *changes);

uint64_t change_size(const struct change *change, enum rows_order order);
