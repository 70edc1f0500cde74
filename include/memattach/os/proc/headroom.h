/* How much more a process could use: memory before the OOM killer comes, not counting swap; address
 * space; and threads or processes, of which a zombie counts as one. */
#pragma once

#include "memattach/base/error.h"
#include "memattach/os/proc/cgroup.h"

/* What memattach always leaves free. */
#define HEADROOM_LEAST_RESERVE (UINT64_C(32) << 20)

struct headroom {
    uint64_t bytes;
    const char *limited_by; /* "the machine" or "its cgroup" */
    bool in_cgroup;
    bool limit_unknown; /* its cgroup is not visible, so `bytes` is only the machine's figure */
};

/* `memory` is the process's cgroup of that controller. */
MUST_CHECK struct error *headroom_measure(const struct cgroup *memory, struct headroom *headroom);

struct cgroup_usage {
    uint64_t limit_bytes; /* 0 if there is none */
    uint64_t used_bytes;  /* without the page cache, which the kernel can take back */
    uint64_t id;          /* the same for all processes under that limit */
};

/* Of whichever is fullest: this cgroup of the memory controller, or one above it. */
struct cgroup_usage cgroup_usage_of(const struct cgroup *memory);

struct footprint {
    uint64_t private_bytes; /* which a fork shares until one side writes to them */
    uint64_t table_bytes;   /* of page tables, which it copies at once */
};

struct footprint process_footprint(pid_t pid);

/* What a process's own limits leave. Each is very large where there is no limit. */
struct address_headroom {
    uint64_t bytes, bytes_at_peak; /* under RLIMIT_AS */
    bool peak_is_above;
    uint64_t data_bytes; /* under RLIMIT_DATA */
    uint64_t mapping_limit;
};

struct address_headroom headroom_for_addresses(pid_t pid);

struct task_gauge {
    pid_t pid;
    struct cgroup cgroup;
};

void task_gauge_init(struct task_gauge *gauge, pid_t pid);
/* Null if it could start `count` more. Otherwise the name of the limit in the way. */
const char *task_gauge_shortage(const struct task_gauge *gauge, uint64_t count);

/* Makes the process the OOM killer's first choice. */
MUST_CHECK struct error *process_offer_to_oom_killer(pid_t pid);
