/* A probe is one kind of measurement: a part of the agent, and the code out here that hooks it in
 * and reads it. The session runs any list of probes through this table, and names none of them. */
#pragma once

#include "memattach/protocol/agent.h"
#include "memattach/session/attachment.h"
#include "memattach/session/plan.h"

/* The first member of each probe's own structure, of which every process has one, zeroed at first.
 */
struct probe {
    const struct probe_ops *ops;
    void *argument;
    struct plan *plan;
    struct probe *base; /* the instance of `ops->needs` */
    bool is_chosen;     /* by the command, and not only there as another's base */
    const struct agent_part *part;

    /* Valid from `plan` on. The addresses are in the target. */
    void *head; /* the part's head in our copy of the code, which is yet to be injected */
    uint64_t state, shared_address, shared_bytes;

    /* Valid from `start` on. */
    struct attachment *attachment;
    void *shared; /* our own mapping of `shared_address` */
};

/* What a probe asks of the shared region, in bytes. */
struct probe_demand {
    uint64_t fixed;
    uint64_t least_buffer, most_buffer; /* a buffer shrinks where memory is short: see `fit` */
};

/* The operations are in the order of their use, and any may be null. All but `demand` go through
 * the probes with bases first. Only `drain` and `set_aside` are also called by the drainer thread.
 */
struct probe_ops {
    size_t size; /* of the probe's own structure */
    /* The probe that this one builds on, which is added if the command has not chosen it. */
    const struct probe_ops *needs;
    /* Only for the probe that needs no other. Its shared memory starts with a shared_header. */
    const struct agent_image *image;
    const char *part; /* as AGENT_PART names it in that image */
    /* Refuses this Ruby, or replaces `*ops` with a table for it. */
    struct error *(*adapt)(const struct ruby *ruby, const struct probe_ops **ops);

    /* Planning, which does not touch the process. */

    /* Comes before the base's, so here a probe can tell its base what it needs of that. */
    struct error *(*demand)(struct probe *probe, struct probe_demand *demand);
    /* The size of its buffer: at most `offered`, unless that is below `least_buffer`. */
    uint64_t (*fit)(struct probe *probe, uint64_t offered);
    /* Fills in `head`, writes stubs, and adds to the plan's `library_hooks`. */
    struct error *(*plan)(struct probe *probe);

    /* The pause of the attach. Nothing here may be slow. */

    /* Before anything is changed. `memattach check` goes this far. */
    struct error *(*complete)(struct probe *probe, struct tracee *tracee);
    /* Once the hooks are in. Buffers are to be held to the budget's `affordable_share`. */
    struct error *(*start)(struct probe *probe, const struct tracee *tracee);

    /* While the process runs. */

    /* Right after the pause: opens the rest of the buffers. */
    void (*resume)(struct probe *probe);
    /* With the lock. Adds what it has read to `bytes`. With `last`, nothing writes any more. */
    struct error *(*drain)(struct probe *probe, bool last, uint64_t *bytes);
    /* The two halves of `drain`, for a probe that reads a stream of events. They take its place
     * while the probes `fill`, so that the stream does not overflow. */
    struct error *(*set_aside)(struct probe *probe, struct backlog *backlog, uint64_t *bytes);
    struct error *(*replay)(struct probe *probe, const struct backlog *backlog);
    /* About ten times a second, without the lock. */
    void (*tick)(struct probe *probe);
    /* With the lock, after a drain: brings its counts up to date, and adds to `dropped`. */
    void (*read)(const struct probe *probe, struct readings *readings);
    /* With the lock: one short step of reading sizes from the process. True if there is more. */
    bool (*measure_step)(struct probe *probe, size_t *cursor);
    /* Without the lock, once as an interval or the whole attach ends: slow measurements. */
    void (*measure_at_end)(struct probe *probe);
    /* Adds its counts and warnings. No probe is drained meanwhile. */
    struct error *(*fill)(struct probe *probe, enum tally_detail detail, bool end_interval,
                          struct profile *profile);

    /* The detach. */

    /* In the pause, between the removal of the patches and of the agent's state. */
    void (*unpatched)(struct probe *probe);
    /* After the last drain, without the lock. One more `fill` follows. */
    struct error *(*finish)(struct probe *probe);
    /* After any step, also one that failed. The session frees the structure itself. */
    void (*deinit)(struct probe *probe);
};

#define EACH_PROBE(each, plan)                                                                     \
    for (struct probe *const *next_probe = (plan)->probes, *(each); ((each) = *next_probe++);)
