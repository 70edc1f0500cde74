/* The part of the agent that finds the context of an allocation: the request or job that its thread
 * or Fiber is serving. One such request or job is a *run*. */
#pragma once

#include "memattach/protocol/objects.h"

#define CONTEXT_THREADS 1024
#define THREAD_HASH_SHIFT 40

#ifndef __ASSEMBLER__

#define REQUEST_LINE_BYTES 512
#define SEARCHED_FRAMES 256

/* All zero unless the context probe is attached. */
struct context_config {
    uint64_t threads;        /* the address of a table of CONTEXT_THREADS thread pointers */
    uint64_t taken;          /* the address of a bit for each run's number that is in use */
    uint64_t context_thread; /* where an execution context has its Thread; 0 if unknown */
    bool has_records;        /* for `trace --requests`, whose reader frees the numbers */
};

struct run {
    uint64_t stack, frame, iseq, body, pc;
    uint64_t arguments; /* the address of the frame's receiver, or of a block's first argument */
    uint64_t env_at;    /* of a request */
    uint64_t identity;  /* what differs when the same method is called again */
    uint64_t ruby_thread;
    uint32_t gc_count; /* when `iseq` was last verified */
    uint8_t kind;      /* an enum run_kind */
    uint8_t entry_hits;
    bool is_in_fiber, is_defined;
};

struct thread_track {
    /* `run` is valid while the context and `run_changes` equal these. */
    uint64_t context, changes_seen;
    uint64_t allocation_context; /* the execution context of the thread's last allocation */
    uint64_t host_context;       /* that of its last run; other Fibers serve that too */
    uint64_t task;               /* the Rake task that a job has interrupted */
    uint32_t run;                /* the number plus 1; 0 for none */
    uint32_t searches;           /* in a profile, since a run began or ended */
    bool interleaves;            /* it has had several runs at once, so they do not */
    bool owns_run, in_hook;
};

/* The frames in which the last search of a lane found nothing, as hashes, oldest first. */
struct search_memo {
    uint64_t context;
    uint32_t depth, kinds;
    uint32_t frames[SEARCHED_FRAMES];
};

struct context_state {
    uint64_t run_changes;
    uint32_t runs_used;
    bool has_seen_action;
    uint64_t taken[RING_RUNS / 64], thread_pointers[CONTEXT_THREADS]; /* unless `has_records` */
    uint64_t run_contexts[RING_RUNS];
    struct run runs[RING_RUNS];
    struct thread_track threads[CONTEXT_THREADS];
    struct search_memo memos[RING_ALLOCATION_LANES];
};

#endif
