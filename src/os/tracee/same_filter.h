/* Linux cannot compare two seccomp filters, so their equality is inferred from where each came
 * from. docs/internals/seccomp.md gives the reasoning. */
#pragma once

#include <sys/types.h>

/* Null if the process has just the filters that we have, which number `count`. Otherwise a clause
 * that says what is missing. */
const char *same_filter_doubt(pid_t pid, unsigned *count);
