/* Finds the files of a process's cgroup, also from another container. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct cgroup {
    char folder[PATH_MAX]; /* empty if it is not visible */
    size_t mount_length;   /* of the start of `folder`, above which nothing is visible */
    int version;           /* 0 if the kernel has no such hierarchy */
    bool hidden;           /* not visible, and not the root cgroup, so it may have limits */
};

/* `controller` is "memory" or "pids". */
void cgroup_find(struct cgroup *cgroup, pid_t pid, const char *controller);
bool cgroup_is_topmost(const struct cgroup *cgroup);
/* Moves to the parent, or empties `folder` if that is not visible. */
void cgroup_ascend(struct cgroup *cgroup);

/* Whether the process is in the same cgroup as we are, in every hierarchy. */
bool cgroup_is_ours(pid_t pid);
