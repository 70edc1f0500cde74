/* Shared by the files of this folder. */
#pragma once

#include "memattach/os/tracee/seccomp.h"

/* The longest that the stopped process waits for one step of a thread. */
#define PAUSE_TIMEOUT_SECONDS 0.5

/* ptrace(2), with its arguments as numbers. */
long trace(int request, pid_t id, uint64_t address, uint64_t data);

/* Updates a thread's state without blocking. Safe in a signal handler. */
void thread_poll(struct thread *thread, bool may_reap);
void tracee_poll(struct tracee *tracee);
/* Until the thread has stopped or is gone. `alone` says that no other is running. */
MUST_CHECK struct error *thread_await(struct tracee *tracee, struct thread *thread, bool alone);
