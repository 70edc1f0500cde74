/* How much more memory a process could use before the OOM killer comes. Swap is not counted. */
#pragma once

#include "memattach/base/error.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct room_gauge {
    char cgroup[PATH_MAX]; /* the folder of its memory cgroup; empty if none is in sight */
    size_t mount_length;   /* of the start of that, above which nothing can be seen */
    int version;
};

struct room {
    uint64_t bytes;
    const char *limited_by; /* "the machine" or "its cgroup" */
};

void room_gauge_init(struct room_gauge *gauge, pid_t pid);
MUST_CHECK struct error *room_measure(const struct room_gauge *gauge, struct room *room);

/* What a fork shares until one side writes to it, with the page tables, which it copies at once. */
uint64_t room_for_copy(pid_t pid);
