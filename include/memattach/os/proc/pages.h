/* Which pages of a process have ever been touched, by /proc/PID/pagemap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define PAGES_AT_A_TIME 512

/* Bits of an entry: Documentation/admin-guide/mm/pagemap.rst */
#define PAGE_RESIDENT (UINT64_C(1) << 63)
#define PAGE_TOUCHED (UINT64_C(3) << 62) /* resident or swapped */
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56) /* no other mapping has it */

/* A descriptor, or -1. */
int pages_open(pid_t pid);
/* The entries of `count` pages. */
bool pages_read(int pagemap, uint64_t address, size_t count, uint64_t *entries);
/* For at most PAGES_AT_A_TIME pages of anonymous memory: whether each is in the `state`. Returns
 * false if that cannot be read, and then counts every page as being so. */
bool pages_find(int pagemap, uint64_t address, size_t count, uint64_t state, bool *found);
