/* The steps of a snapshot. ERROR_AGAIN from any of them means that another fork may do better. */
#pragma once

#include "headroom_guard.h"
#include "memattach/inject/fork.h"
#include "memattach/inject/survey.h"
#include "memattach/snapshot/snapshot.h"
#include "memattach/snapshot/writer.h"

/* It points into itself, so it cannot be copied. */
struct snapshot_job {
    const struct process *process;
    struct attachment *attachment;
    const struct snapshot_options *options;
    struct snapshot_result *result;

    struct survey survey;
    struct ruby ruby;
    struct ruby_vm vm;
    struct heap_config config;
    struct headroom_guard guard;
    struct fork_plan fork;
    struct addresses safe_points;
    struct addresses allocator_entries; /* where a thread holds no lock of malloc's */
    bool may_fork_in_gc;                /* fork even during a GC, which the copy then finishes */

    /* Of the latest fork. */
    struct copy copy;
    bool has_forked; /* and the copy has not been reaped */
    double wall_time;
    struct origins *origins;
    uint64_t inquiry; /* the number under which we asked another memattach for `origins`, or 0 */
    struct registers main_thread;
    struct VEC(struct thread_context) running; /* the threads that were not blocked */
};

/* snapshot.c: for every wait. It fails if the snapshot is cancelled, or memory has become short. */
MUST_CHECK struct error *job_check(struct snapshot_job *job);

/* fork.c */
bool is_collecting(const struct snapshot_job *job, const struct process *process);
/* One stop of the process, which forks it if the moment is good. */
MUST_CHECK struct error *job_fork(struct snapshot_job *job);

/* inquiry.c: gets sites from another memattach. The first is for the pause, and the second leaves
 * `origins` null if no answer comes. */
void job_inquire(struct snapshot_job *job);
MUST_CHECK struct error *job_await_answer(struct snapshot_job *job);

/* settle.c: brings each running thread of the copy to a point where the GC could start. */
MUST_CHECK struct error *job_settle(struct snapshot_job *job);
/* Puts the registers on the stack, where the GC will see them, and gives the new top. */
MUST_CHECK struct error *spill_registers(struct copy *copy, const struct registers *registers,
                                         uint64_t *top);

/* walk.c */
MUST_CHECK struct error *job_configure(struct snapshot_job *job);
MUST_CHECK struct error *job_walk(struct snapshot_job *job, FILE *out);
