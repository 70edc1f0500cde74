/* What a snapshot says about a holder besides its size: why it keeps so much, and what bounds it.
 * Facts are part of a census, and their texts and frames belong to the paths. */
#pragma once

#include "memattach/analysis/paths.h"

/* Each kind of fact starts with this. */
struct fact {
    uint32_t path;
    uint64_t count; /* of the objects on that path that it is true of */
    uint64_t bytes; /* that they account for */
};

/* Procs of one block. */
struct block_fact {
    struct fact fact;
    const char *file;
    uint32_t line;
    /* Of one of them. A local that holds no object, such as an Integer, is not named. */
    const char *self_class; /* or null */
    const char *locals;     /* "page, user", or "" */
};

/* Strings or Arrays that are small parts of larger ones, which nothing else needs. */
struct slice_fact {
    struct fact fact;   /* its bytes are those of the larger ones */
    uint64_t own_bytes; /* that the slices would take as copies */
    bool is_text;
    const char *file; /* where one of them was made; or null */
    uint32_t line;
};

/* Threads or Fibers with one stack. */
struct wait_fact {
    struct fact fact;
    bool is_fiber;
    /* Innermost first, and at least one. Equal stacks have equal pointers, in every census. */
    const struct heap_frame *frames;
    size_t depth;
    const char *start_file; /* of the block that it runs; or null */
    uint32_t start_line;
};

/* A cache that has a limit in an instance variable. */
struct limit_fact {
    struct fact fact;
    const char *name; /* "@max_size" */
    uint64_t value;   /* the sum, if there are several such caches on the path */
    bool in_bytes;    /* or else in entries */
};

enum fact_kind {
    FACT_BLOCK,
    FACT_SLICE,
    FACT_WAIT,
    FACT_LIMIT,
    FACT_KINDS
};

struct facts {
    struct VEC(struct block_fact) blocks;
    struct VEC(struct slice_fact) slices;
    struct VEC(struct wait_fact) waits;
    struct VEC(struct limit_fact) limits;
    /* By path: an index plus 1, or 0. A limit is the path's own, and any other may be beyond it. */
    uint32_t (*chief)[FACT_KINDS];
};

void facts_deinit(struct facts *facts);

/* Each may be null. */
struct holder_facts {
    const struct block_fact *block;
    const struct slice_fact *slices;
    const struct wait_fact *wait;
    const struct limit_fact *limit; /* not one that the holder has outgrown */
};

/* Without the blocks, slices and threads that explain little of a holder of so many bytes. */
struct holder_facts facts_that_matter(struct holder_facts facts, uint64_t bytes);
/* The innermost frame in the application's own code, or else the innermost. */
const struct heap_frame *wait_application_frame(const struct wait_fact *wait);
