/* What the RSS of a process is made of, as far as that can be told. */
#pragma once

#include "memattach/model/json_members.h"

enum malloc_kind {
    MALLOC_OTHER,
    MALLOC_GLIBC,
    MALLOC_JEMALLOC,
    MALLOC_MUSL,
};

/* The parts are resident bytes, and do not overlap. A part that is not known is 0. */
struct memory_parts {
    /* As the kernel has them. `rss_bytes` is 0 if nothing was measured, and `pss_bytes` is 0 in
     * files that lack the other three. */
    uint64_t rss_bytes, pss_bytes, private_bytes, swap_bytes;
    uint64_t heap_page_bytes, malloc_used_bytes, malloc_free_bytes;
    uint64_t jit_bytes, stack_bytes, file_bytes, memattach_bytes;
    enum malloc_kind allocator;
    uint32_t processes; /* how many were added up; 0 in files that do not say */
    uint32_t malloc_arenas;
    uint32_t stacks; /* how many have resident pages, spare ones included */
    bool heap_known, malloc_known;

    uint64_t memattach_pss_bytes;  /* of `pss_bytes` */
    uint64_t transient_heap_bytes; /* of `malloc_used_bytes` */
    uint64_t largest_file_bytes;   /* of `file_bytes` */
    char largest_file[128];        /* its name without folders; untrusted */
};

/* As in JSON; null for MALLOC_OTHER. */
const char *malloc_name(enum malloc_kind kind);

void memory_parts_add(struct memory_parts *sum, const struct memory_parts *part);
/* What none of the other parts accounts for: "other_bytes". */
uint64_t memory_parts_rest(const struct memory_parts *parts);
/* RSS without memattach's own memory. */
uint64_t memory_parts_own_rss(const struct memory_parts *parts);
/* The parts without memattach's own, as in a time line. Files of the first release keep that part,
 * as their time lines do. */
struct memory_parts memory_parts_as_reported(const struct memory_parts *parts);
/* Whether so much is free but held that fragmentation is a likely cause of the RSS. */
bool memory_parts_are_fragmented(const struct memory_parts *parts);

/* A part that is not known is null. */
json_t *memory_to_json(const struct memory_parts *parts);
/* A null `object` gives parts that were not measured. */
MUST_CHECK struct error *memory_from_json(const json_t *object, struct memory_parts *parts);
