/* Reads the kernel's small text files. Their folder may be one that the target controls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct proc_folder {
    char text[32];
};

struct proc_folder proc_folder_of(pid_t pid);

/* Null unless it is a regular file, so a link, a FIFO or a device is never read. */
FILE *open_regular(const char *folder, const char *name);
/* The number after `key` at the start of a line. If there is none, `number` stays as it was. */
bool read_number(const char *folder, const char *name, const char *key, uint64_t *number);
/* From /proc/PID/limits, which unlike prlimit() takes no capability. UINT64_MAX for none. */
uint64_t soft_limit(pid_t pid, const char *name);
