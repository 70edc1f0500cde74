/* Kills a forked copy before the process runs out of memory or tasks. It has a thread of its own,
 * since the main one may be waiting for a pipe while the process goes on using more of both. */
#pragma once

#include "memattach/os/proc/headroom.h"
#include "memattach/os/proc/process.h"
#include "memattach/os/proc/tasks.h"

#include <pthread.h>
#include <signal.h>

struct room_guard {
    struct room_gauge target, own;
    uint64_t reserve;
    struct task_gauge tasks;
    double tasks_counted_at;

    int copy; /* a pidfd */
    bool running;
    pthread_t thread, owner;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
    sigset_t signal_mask;
    const char *_Atomic shortage; /* where the memory ran out, or the limit on tasks; or null */
    bool short_of_tasks;
};

/* Fails unless there is likely to be room for a copy of the process. */
MUST_CHECK struct error *room_guard_init(struct room_guard *guard, pid_t pid);
/* For before each fork. Fails unless the copy would leave the process tasks to spare. */
MUST_CHECK struct error *room_guard_check_tasks(const struct room_guard *guard);
MUST_CHECK struct error *room_guard_start(struct room_guard *guard, const struct process *copy);
/* Null unless it has given the copy up. */
MUST_CHECK struct error *room_guard_check(const struct room_guard *guard);
/* Does nothing if it is not running. */
void room_guard_stop(struct room_guard *guard);
