/* What a process uses: memory, CPU time and disks. */
#pragma once

#include "memattach/os/proc/maps.h"

/* The size of its libraries' code, which changes when one is loaded; 0 if it cannot be read. */
uint64_t proc_library_bytes(pid_t pid);

/* Resident bytes. The parts do not overlap. */
struct resident_usage {
    uint64_t all;
    uint64_t set_apart;      /* in the mappings that were asked about */
    uint64_t generated_code; /* executable, and from no file */
    uint64_t files;          /* mapped from files, shared memory included */
};

/* Sets apart the mappings from `start` to `end`, and that at `other`. False if it has exited. */
bool proc_read_resident(pid_t pid, uint64_t start, uint64_t end, uint64_t other,
                        struct resident_usage *usage);

/* What a whole process has used so far, its dead threads included. */
struct proc_resources {
    uint64_t user_microseconds, system_microseconds; /* in steps of a clock tick */
    uint64_t minor_faults, major_faults;
    uint64_t disk_read_bytes, disk_written_bytes; /* 0 on a kernel that does not count them */
};

/* False, with `resources` unchanged, once the process is gone. */
bool proc_read_resources(pid_t pid, struct proc_resources *resources);
