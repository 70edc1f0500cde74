/* Groups requests by their method, and by their path with what varies taken out of it. A zeroed
 * table is empty, and its size is bounded whatever the requests. */
#pragma once

#include "memattach/base/intern.h"

/* Sums over the requests of one endpoint. */
struct endpoint {
    const char *name; /* "GET /products/:id" */
    uint64_t requests, objects, malloc_bytes, queries;
    double seconds, longest_seconds, gc_seconds, query_seconds;
    bool misses_queries;       /* some request may have made queries that are not watched */
    bool has_unwatched_client; /* such a client is known to be loaded */
    /* Objects allocated in those requests that are not yet freed, and that have survived two GCs.
     */
    uint64_t live, retained, retained_bytes;

    uint32_t branches; /* the distinct segments that have followed this path */
};

struct endpoints {
    struct intern_table names;
    struct VEC(struct endpoint) list; /* by the id of their names; some have had no request */
};

/* `line` is a method, a space and a path. The result is valid until the next call. */
MUST_CHECK struct error *endpoints_find(struct endpoints *endpoints, const char *line, size_t size,
                                        struct endpoint **endpoint);
void endpoints_deinit(struct endpoints *endpoints);
