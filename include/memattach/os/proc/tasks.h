/* How many more threads or processes a process could start. A zombie counts as one. */
#pragma once

#include "memattach/os/proc/cgroup.h"

struct task_gauge {
    pid_t pid;
    struct cgroup cgroup;
};

void task_gauge_init(struct task_gauge *gauge, pid_t pid);
/* Null if it could start `count` more. Otherwise the name of the limit in the way. */
const char *task_gauge_shortage(const struct task_gauge *gauge, uint64_t count);
