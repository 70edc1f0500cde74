/* A selection grouped and sorted into the rows of a table. */
#pragma once

#include "memattach/analysis/selection.h"
#include "memattach/model/counts.h"

#define NO_APPLICATION_LINE "(no line of the application)"
#define NO_STACK_TAKEN "(no stack was taken)"

enum rows_grouping {
    ROWS_BY_CLASS,
    ROWS_BY_SITE,
    ROWS_BY_FILE,
    ROWS_BY_GEM,
    ROWS_BY_CONTEXT,
    ROWS_BY_APP, /* the nearest line of the application */
    ROWS_BY_STACK,
    ROWS_BY_DEFAULT, /* no choice was made: sites, and whatever else suits the view */
};

struct row {
    const char *name; /* the class, FILE:LINE, file, gem or context, with a short path; untrusted */
    const struct profile_site *site;   /* by site or stack, else null */
    const struct profile_stack *stack; /* by stack; null for objects with no stack */
    /* For a site outside the application: the nearest application frame with the most weight in the
     * rows' order, or null, and its share of the row from 0 to 1. */
    const struct profile_frame *caller;
    double caller_share;
    struct profile_counts counts;
    bool estimated;
    uint32_t key;
    size_t key_size; /* `name` is the start of the key */
};

/* Points into the selection's profile. */
struct rows {
    struct VEC(struct row) list;
    enum rows_grouping by; /* never ROWS_BY_DEFAULT */
    enum rows_order order;
    struct intern_table keys;
    uint32_t *position_of_key;
    uint32_t
        *key_of_site; /* by index in the profile; only of selected sites, and not by stack or app */
    uint32_t *key_of_path; /* by index in the selection's paths */
};

/* `rows` starts zeroed, and needs rows_deinit() also after an error. */
MUST_CHECK struct error *rows_init(struct rows *rows, const struct selection *selection,
                                   enum rows_grouping by, enum rows_order order);
void rows_deinit(struct rows *rows);

/* The row with that key, or null. The key may be from another profile, even one whose project is in
 * a different directory. */
const struct row *rows_find(const struct rows *rows, const void *key, size_t size);
