/* What copy.c and copy_files.c use of each other. */
#pragma once

#include "memattach/os/tracee/copy.h"

#define COPY_TIMEOUT_SECONDS 30

/* Resumes the copy, and drops any signal that it stopped for. `how` is a ptrace request. */
MUST_CHECK struct error *copy_resume(struct copy *copy, int how);
/* The copy may still be running afterwards. */
MUST_CHECK struct error *copy_await_stop(struct copy *copy, double seconds);
/* Leaves `event` as it is for a signal that is to be ignored, or a fault that has been resolved. */
MUST_CHECK struct error *copy_examine_signal(struct copy *copy, enum copy_event *event);

/* For a fault at `address`. If the copy has let go of a mapping there, and the process still has
 * it, this gives the copy read-only pages with the same bytes, and sets `fetched`. */
MUST_CHECK struct error *copy_fetch_pages(struct copy *copy, uint64_t address, bool *fetched);
