/* How a process that is not our child has ended. */
#pragma once

#include "memattach/os/proc/cgroup.h"
#include "memattach/os/proc/process.h"

/* Its status, as from waitpid(). Before Linux 6.15, that is lost once its parent has reaped it. */
bool process_exit_status(const struct process *process, int *status);

/* How many processes the OOM killer has killed in this cgroup of the memory controller. */
bool oom_kills_in_cgroup(const struct cgroup *memory, uint64_t *kills);
bool oom_kills_on_machine(uint64_t *kills);
