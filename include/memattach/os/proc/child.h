/* A program that runs beside us, in a process group of its own, with no input. */
#pragma once

#include "memattach/base/error.h"

#include <sys/types.h>

struct child {
    pid_t pid;  /* 0 unless it is running, or is yet to be reaped */
    int status; /* as from waitpid(), once it has ended */
};

/* `out` and `err` become its standard output and error. It starts with no signal blocked. */
MUST_CHECK struct error *child_start(struct child *child, const char *path,
                                     const char *const *arguments, int out, int err);
/* Does not wait. It reaps a child that has ended. */
bool child_is_running(struct child *child);
/* To its whole group, if it is running. */
void child_signal(const struct child *child, int signal);
