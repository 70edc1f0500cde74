/* Reads the kernel's small text files. Their folder may be one that the target controls. */
#pragma once

#include "memattach/os/proc/process.h"

/* The start of /proc/PID/`name`, NUL-terminated. Returns its length, which is 0 after a failure. */
size_t proc_read_start(pid_t pid, const char *name, char *text, size_t size);
/* Why that file could not be opened or read, by errno. */
MUST_CHECK struct error *proc_unreadable(pid_t pid, const char *name);

/* Null unless it is a regular file, so a link, a FIFO or a device is never read. */
FILE *open_regular(const char *folder, const char *name);
/* The number after `key` at the start of a line. If there is none, `number` stays as it was. */
bool read_number(const char *folder, const char *name, const char *key, uint64_t *number);
/* From /proc/PID/limits, which unlike prlimit() takes no capability. UINT64_MAX for none. */
uint64_t soft_limit(pid_t pid, const char *name);
/* A size from /proc/PID/status, such as "VmSize:"; 0 if it cannot be read. */
uint64_t status_bytes(pid_t pid, const char *key);
