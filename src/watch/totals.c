/* What all processes have allocated, by stack and by context. */
#include "memattach/model/counts.h"
#include "state.h"

#include <string.h>

#define RENEWAL_SECONDS 600.0
#define CONTEXT_LIMIT 200
#define OTHER "(other)"
/* A context is listed from the interval in which it first allocates this much. So the paths that a
 * scanner tries do not use up the list. */
#define LEAST_CONTEXT_BYTES (1 << 20)

static struct context_total *find_context(const struct context_totals *totals, const char *name)
{
    VEC_EACH (total, totals)
        if (!strncmp(total->name, name, sizeof(total->name) - 1))
            return total;
    return NULL;
}

static struct error *add_to_context(struct context_totals *totals, const char *name, uint64_t bytes)
{
    struct context_total *total = find_context(totals, name);
    if (!total && (bytes < LEAST_CONTEXT_BYTES || totals->count >= CONTEXT_LIMIT))
        total = find_context(totals, name = OTHER);
    if (total) {
        total->allocated_bytes += bytes;
        return NULL;
    }
    struct context_total first = {.allocated_bytes = bytes};
    (void)snprintf(first.name, sizeof(first.name), "%s", name);
    return VEC_PUSH(totals, first);
}

static struct error *add_contexts(struct context_totals *totals, const struct profile *interval)
{
    AUTO(intern_deinit) struct intern_table names = {0};
    AUTO(vec_deinit) struct VEC(uint64_t) bytes = {0}; /* by the ids of the names */
    VEC_EACH (site, &interval->sites) {
        const char *name = site->context ? site->context : PROFILE_NO_CONTEXT;
        uint32_t id = 0;
        TRY(intern(&names, name, strlen(name), &id));
        while (bytes.count <= id)
            TRY(VEC_PUSH(&bytes, 0));
        bytes.items[id] += counts_allocated_bytes(&site->counts);
    }
    for (uint32_t id = 0; id < bytes.count; id++)
        if (bytes.items[id])
            TRY(add_to_context(totals, intern_key(&names, id), bytes.items[id]));
    return NULL;
}

struct error *totals_add(struct watch *watch, const struct profile *interval)
{
    if (watch->now >= watch->renewal_due_at) {
        running_total_renew(&watch->allocated);
        watch->renewal_due_at = watch->now + RENEWAL_SECONDS;
    }
    TRY(running_total_add(&watch->allocated, interval, TOTAL_ALLOCATED));
    return add_contexts(&watch->totals.contexts, interval);
}
