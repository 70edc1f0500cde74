/* Groups requests by their method, and by their path with what varies taken out of it. A zeroed
 * table is empty, and its size is bounded whatever the requests. */
#pragma once

#include "memattach/base/intern.h"

/* Sums over the requests of one endpoint. */
struct endpoint {
    const char *name; /* "GET /products/:id", "ProductsController#show" or "ImportJob" */
    bool is_job;
    uint64_t allocated_bytes, largest_peak_bytes;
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
MUST_CHECK struct error *endpoints_find_route(struct endpoints *endpoints, const char *line,
                                              size_t size, bool shows_secrets,
                                              struct endpoint **endpoint);
/* The same for one that has a name already, such as a Rails action or a job. */
MUST_CHECK struct error *endpoints_find_name(struct endpoints *endpoints, const char *name,
                                             struct endpoint **endpoint);
/* Masks the secrets in a line's path, and gives its new length. */
size_t request_line_mask(char *line, size_t length);
void endpoints_deinit(struct endpoints *endpoints);
