/* The calls probe, as its own files and the requests probe see it. */
#pragma once

#include "../objects/objects.h"
#include "memattach/os/proc/usage.h"
#include "memattach/probes/trace_reader.h"
#include "memattach/ruby/features.h"

struct calls {
    struct probe probe;
    bool has_context; /* the requests probe sets this in its `demand` */
    struct trace_reader reader;
    struct proc_resources first_usage, usage;

    /* Which clients of databases and caches the process has. */
    uint32_t hooked_groups; /* written by the main thread, and read by the drainer too */
    uint32_t loaded_clients;
    struct ruby_features features;
    uint64_t library_bytes; /* of the process, when its mappings were last read */
    double looked_at;
};

static inline struct calls *calls_of(const struct probe *probe)
{
    return (struct calls *)probe;
}

/* plan.c */
MUST_CHECK struct error *calls_demand(struct probe *probe, struct probe_demand *demand);
MUST_CHECK struct error *calls_plan(struct probe *probe);
