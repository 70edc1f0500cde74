/* The database and cache clients of a process. A count of 0 says nothing of a client whose calls
 * are not hooked. */
#pragma once

#include "memattach/model/tracers.h"

struct clients {
    uint32_t hooked;       /* a bit for each tracer_group whose functions some library calls */
    uint32_t loaded;       /* bits from clients_in_file() */
    bool lacks_ruby_files; /* `loaded` comes only from libraries */
};

struct client {
    const char *name;
    const char *files[4];    /* patterns for their paths */
    enum tracer_group group; /* that of its server; GROUP_COUNT for another database */
    bool can_be_hooked;      /* unless its library is linked in, or is called through FFI */
};

/* The known clients that a library or a required file is part of. */
uint32_t clients_in_file(const char *path);

/* The client at `index` among those loaded but not hooked; null after them. */
const struct client *clients_unwatched(struct clients clients, size_t index);
/* Whether an unwatched client of this group's server may be in use. */
bool clients_miss_group(struct clients clients, enum tracer_group group);
/* The same for any database. */
bool clients_miss_queries(struct clients clients);
/* Whether some database client is hooked, and no other is known to be loaded. */
bool clients_watch_all_queries(struct clients clients);

static inline bool clients_is_hooked(struct clients clients, enum tracer_group group)
{
    return clients.hooked >> group & 1;
}
