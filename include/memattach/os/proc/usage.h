/* What a process uses: memory, CPU time and disks. */
#pragma once

#include "memattach/os/proc/maps.h"

/* The size of its libraries' code, which changes when one is loaded; 0 if it cannot be read. */
uint64_t proc_library_bytes(pid_t pid);

/* The highest RSS that it has had; 0 if that cannot be read. */
uint64_t proc_highest_rss(pid_t pid);

struct proc_share {
    uint64_t rss_bytes, pss_bytes;
};

/* Takes time in proportion to RSS. False if it cannot be read. */
bool proc_read_share(pid_t pid, struct proc_share *share);

/* What a whole process has used so far, its dead threads included. */
struct proc_resources {
    uint64_t user_microseconds, system_microseconds; /* in steps of a clock tick */
    uint64_t minor_faults, major_faults;
    uint64_t disk_read_bytes, disk_written_bytes; /* 0 on a kernel that does not count them */
};

/* False, with `resources` unchanged, once the process is gone. */
bool proc_read_resources(pid_t pid, struct proc_resources *resources);
