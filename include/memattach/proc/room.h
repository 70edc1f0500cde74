/* How much more memory a process could use before the OOM killer comes. Swap is not counted. */
#pragma once

#include "memattach/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What memattach always leaves free. */
#define ROOM_LEAST_RESERVE (UINT64_C(32) << 20)

struct room_gauge {
    char cgroup[PATH_MAX]; /* the folder of its memory cgroup; empty if none is in sight */
    size_t mount_length;   /* of the start of that, above which nothing can be seen */
    int version;
};

struct room {
    uint64_t bytes;
    const char *limited_by; /* "the machine" or "its cgroup" */
    bool in_cgroup;
};

void room_gauge_init(struct room_gauge *gauge, pid_t pid);
MUST_CHECK struct error *room_measure(const struct room_gauge *gauge, struct room *room);

struct footprint {
    uint64_t private_bytes; /* which a fork shares until one side writes to them */
    uint64_t table_bytes;   /* of page tables, which it copies at once */
};

struct footprint room_footprint(pid_t pid);
