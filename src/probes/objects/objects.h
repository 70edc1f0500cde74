/* The objects probe, as the probes that build on it see it. Each site in Ruby's allocator, sweeper
 * and threads gets one patch, from this probe, which serves all that have asked for it. */
#pragma once

#include "memattach/arch/stubs.h"
#include "memattach/probes/probes.h"

/* Code in the agent that is run for every allocation, in place of the objects probe's own. */
struct allocation_observer {
    struct objects_template alone;
    struct objects_template recording; /* this also records the object in the ring */
    uint32_t parallel;                 /* for when several Ractors run; it can do either */
};

struct objects {
    struct probe probe;

    /* Other probes set these in their `demand`. */
    bool records_all;  /* every object goes to the ring, or every sampled one */
    bool records_some; /* the observer puts some there, and needs their frees */
    bool thread_starts, thread_ends, transient_heap;
    struct allocation_observer observer; /* through objects_observe() */

    bool counts_followed; /* in the ring, so that the hooks on frees can tell the samples */
    struct ring_reader *reader;
    struct tally *tally;
    double checked_at;       /* when the slots of samples were last read */
    uint64_t dropped_before; /* this interval */
};

static inline struct objects *objects_of(const struct probe *probe)
{
    return (struct objects *)probe;
}

static inline bool objects_uses_ring(const struct objects *objects)
{
    return objects->records_all || objects->records_some;
}

/* plan.c, for Ruby 2.5 and later. */
MUST_CHECK struct error *objects_observe(struct objects *objects,
                                         struct allocation_observer observer);

/* classic.c, for Ruby 1.8.7. */
extern const struct probe_ops classic_objects_probe;
/* In place of a probe that its agent lacks, and that a profile can do without. */
extern const struct probe_ops classic_absent_probe;

/* reading.c: the operations that those two have in common. */
uint64_t objects_fit(struct probe *probe, uint64_t offered);
MUST_CHECK struct error *objects_start(struct probe *probe, const struct tracee *tracee);
void objects_resume(struct probe *probe);
MUST_CHECK struct error *objects_drain(struct probe *probe, bool last, uint64_t *bytes);
MUST_CHECK struct error *objects_set_aside(struct probe *probe, struct backlog *backlog,
                                           uint64_t *bytes);
MUST_CHECK struct error *objects_replay(struct probe *probe, const struct backlog *backlog);
void objects_tick(struct probe *probe);
void objects_read(const struct probe *probe, struct readings *readings);
bool objects_measure_step(struct probe *probe, size_t *cursor);
void objects_deinit(struct probe *probe);
/* profile.c */
MUST_CHECK struct error *objects_fill(struct probe *probe, enum tally_detail detail,
                                      bool end_interval, struct profile *profile);
