/* The few pieces of code that memattach has a traced thread run, apart from the agents. */
#pragma once

#include "memattach/arch/registers.h"

#include <signal.h>

/* The remote stub starts with this, which marks it and names our memfds. */
#define REMOTE_NAME "memattach"
#define REMOTE_STUB_ENTRY 16 /* the offset of its system call instruction */

/* The stub for remote system calls. After the call it restores every register to `saved` and goes
 * on there, restarting an interrupted call as the kernel would, so it needs no tracer to finish.
 * With `forks`, a child, whose result is 0, exits instead. */
void remote_stub_make(uint8_t stub[REMOTE_STUB_SIZE], const struct registers *saved, bool forks);

/* The code by which a forked copy gives up its files, with no stop between its calls. It makes
 * `blanking` for each span, and then `closing` for each descriptor, and ends at a breakpoint. It
 * fits in the remote stub, after the system call instruction. */
extern const uint8_t release_code[], release_code_end[];

struct release {
    uint64_t code; /* where release_code has been written */
    uint64_t
        spans; /* pairs of start and size, which replace the first two arguments; size 0 ends */
    struct system_call blanking, closing;
    uint64_t descriptors; /* the first argument of `closing` counts from 0 up to this */
};

void release_load(struct registers *registers, const struct release *release);
/* At the breakpoint: whether every `blanking` returned its span's start. */
bool release_blanked_all(const struct registers *registers);

/* Only ever written to a forked copy. */
extern const uint8_t breakpoint[BREAKPOINT_BYTES];
/* Whether `thread` has stopped for one. If so, continuing it goes on behind the breakpoint. */
bool breakpoint_was_hit(pid_t thread, const siginfo_t *signal);

/* For a child of our own that tries system calls. The function stops at a breakpoint. The label is
 * that of a system call instruction, which another breakpoint follows. */
void trial_begin(void);
extern const uint8_t trial_system_call[];
