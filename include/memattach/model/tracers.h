/* The library functions that `memattach trace` watches. model/trace/tracers.c is the one list. */
#pragma once

#include "memattach/protocol/trace.h"

enum tracer_group {
    GROUP_MEMORY,
    GROUP_FD,
    GROUP_MYSQL,
    GROUP_POSTGRES,
    GROUP_MEMCACHE,
    GROUP_COUNT,
};

/* The members after the name are those of a `struct tracer_config`. */
struct traced_function {
    const char *name;
    enum measure measure;
    uint8_t first, second, rank;
    bool is_inner; /* its own library calls it only from other functions that are traced */
};

/* One entry of a report. */
struct tracer {
    enum tracer_group group;
    const char *name;
    const struct traced_function *functions; /* ends with one that has no name */
};

/* Ends with one that has no name. */
extern const struct tracer tracers[];

#define EACH_TRACER(each) for (const struct tracer *each = tracers; (each)->name; (each)++)

/* The index of a tracer's first meter. A database has one for each query_kind, and a cache command
 * one for each cache_response. For the entry that ends the list, this is the number of meters. */
unsigned tracer_meter(const struct tracer *tracer);
/* The sum of the meters of a tracer, or of a group. */
struct meter tracer_total(const struct tracer *tracer, const struct trace_counts *counts);
struct meter group_total(enum tracer_group group, const struct trace_counts *counts);
bool tracer_counts_bytes(const struct tracer *tracer);

extern const char *const group_names[GROUP_COUNT];
extern const char *const query_kind_names[QUERY_KINDS];
extern const char *const cache_response_names[CACHE_RESPONSES];
/* Null for types that are never allocated. */
extern const char *const object_type_names[OBJECT_TYPES];
