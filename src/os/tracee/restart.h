/* After a stop, the kernel resumes a timed wait with restart_syscall. A seccomp filter that was
 * recorded from a run without stops lacks that call, and may kill the process for it. */
#pragma once

#include "memattach/os/tracee/tracee.h"

/* Call it after every stop. Unless restart_syscall is known to be allowed, it has the kernel make
 * the interrupted call itself again, which starts a relative timeout anew. */
void restart_make_safe(struct thread *thread);
