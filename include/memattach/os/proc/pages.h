/* Which pages of a process have ever been touched, by /proc/PID/pagemap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define PAGES_AT_A_TIME 512

/* A descriptor, or -1. */
int pages_open(pid_t pid);
/* For at most PAGES_AT_A_TIME pages of anonymous memory. What cannot be read counts as touched. */
void pages_find_touched(int pagemap, uint64_t address, size_t count, bool *touched);
/* Likewise those that are in memory now. False if that cannot be read. */
bool pages_find_resident(int pagemap, uint64_t address, size_t count, bool *resident);
