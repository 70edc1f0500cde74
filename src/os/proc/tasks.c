/* See copy_process in the kernel's fork.c, and cgroup-v1/pids.rst in its admin guide. */
#include "memattach/base/scope.h"
#include "memattach/os/proc/headroom.h"
#include "memattach/os/proc/process.h"
#include "numbers.h"

#include <linux/capability.h>
#include <string.h>

#define INITIAL_USER_NAMESPACE "user:[4026531837]" /* PROC_USER_INIT_INO in the kernel */
#define EXEMPTING_CAPABILITIES (1U << CAP_SYS_ADMIN | 1U << CAP_SYS_RESOURCE)

void task_gauge_init(struct task_gauge *gauge, pid_t pid)
{
    gauge->pid = pid;
    cgroup_find(&gauge->cgroup, pid, "pids");
}

static bool fits_cgroups(struct cgroup cgroup, uint64_t count)
{
    for (; *cgroup.folder; cgroup_ascend(&cgroup)) {
        uint64_t limit = UINT64_MAX, used = 0;
        if (read_number(cgroup.folder, "pids.max", "", &limit))
            read_number(cgroup.folder, "pids.current", "", &used);
        if (EXCESS(limit, used) < count)
            return false;
    }
    return true;
}

/* The tasks of every user and every namespace; UINT64_MAX if unknown. */
static uint64_t tasks_on_machine(void)
{
    AUTO(scope_fclose) FILE *file = open_regular("/proc", "loadavg");
    char line[128];
    const char *slash = file && fgets(line, sizeof(line), file) ? strchr(line, '/') : NULL;
    return slash ? strtoull(slash + 1, NULL, 10) : UINT64_MAX;
}

static uint64_t tasks_of_user(uid_t user)
{
    AUTO(vec_deinit) struct id_list pids = {0};
    uint64_t count = 0;
    error_destroy(proc_list_processes(&pids));
    VEC_EACH (pid, &pids) {
        struct proc_status status = proc_status_of(*pid);
        if (status.state && status.real_user == user)
            count += proc_count_threads(*pid);
    }
    return count;
}

static bool is_exempt(pid_t pid, const struct proc_status *status)
{
    char users[64];
    proc_read_link(pid, "ns/user", users, sizeof(users));
    return (!*users || !strcmp(users, INITIAL_USER_NAMESPACE)) &&
           (!status->real_user || status->capabilities & EXEMPTING_CAPABILITIES);
}

static bool fits_user_limit(pid_t pid, uint64_t count)
{
    uint64_t limit = soft_limit(pid, "Max processes"), all_tasks = tasks_on_machine();
    /* This nearly always spares us the reading of every process. */
    if (EXCESS(limit, all_tasks) >= count)
        return true;
    struct proc_status status = proc_status_of(pid);
    return !status.state || is_exempt(pid, &status) ||
           tasks_of_user(status.real_user) + count <= limit;
}

const char *task_gauge_shortage(const struct task_gauge *gauge, uint64_t count)
{
    if (!fits_cgroups(gauge->cgroup, count))
        return "pids.max of its cgroup or a parent (TasksMax= under systemd)";
    return fits_user_limit(gauge->pid, count) ? NULL : "RLIMIT_NPROC (prlimit --nproc)";
}
