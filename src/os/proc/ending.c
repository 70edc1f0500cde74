#include "memattach/os/proc/ending.h"
#include "numbers.h"

#include <sys/ioctl.h>

/* The first version of struct pidfd_info, in include/uapi/linux/pidfd.h. */
struct pidfd_facts {
    uint64_t mask, cgroup_id;
    uint32_t ids[11];
    int32_t exit_code;
};

#define GET_PIDFD_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
#define FACT_EXIT (1U << 3)

bool process_exit_status(const struct process *process, int *status)
{
    struct proc_stat stat;
    /* The kernel shows 0 to a reader that may not trace the process. */
    if (proc_read_stat(process->pid, &stat) && stat.dying && stat.exit_status) {
        *status = stat.exit_status;
        return true;
    }
    struct pidfd_facts facts = {.mask = FACT_EXIT};
    if (ioctl(process->pidfd, GET_PIDFD_FACTS, &facts) || !(facts.mask & FACT_EXIT))
        return false;
    *status = facts.exit_code;
    return true;
}

bool oom_kills_in_cgroup(const struct cgroup *memory, uint64_t *kills)
{
    const char *name = memory->version == 1 ? "memory.oom_control" : "memory.events";
    return *memory->folder && read_number(memory->folder, name, "oom_kill ", kills);
}

bool oom_kills_on_machine(uint64_t *kills)
{
    return read_number("/proc", "vmstat", "oom_kill ", kills);
}
