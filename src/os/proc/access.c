/* Tells which of the kernel's rules for ptrace stands in the way. See ptrace(2), "Ptrace access
 * mode checking". */
#include "memattach/base/scope.h"
#include "memattach/os/proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>

enum yama_scope {
    YAMA_OFF,
    YAMA_DESCENDANTS,
    YAMA_ADMIN,
    YAMA_NOBODY,
};

static enum yama_scope read_yama_scope(void)
{
    AUTO(scope_fclose) FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    return file ? (enum yama_scope)(fgetc(file) - '0') : YAMA_OFF;
}

/* Reading this link takes all that tracing does, except Yama's consent. */
static bool passes_but_for_yama(pid_t pid)
{
    char program[PATH_MAX];
    proc_read_link(pid, "exe", program, sizeof(program));
    return *program;
}

static struct error *explain_denial(pid_t pid, const struct proc_status *target)
{
    struct proc_status own;
    TRY(proc_read_status(getpid(), &own));
    enum yama_scope yama = read_yama_scope();
    const char *remedy = own.effective_user ? "Run memattach with sudo"
                                            : "In a container, add it: --cap-add SYS_PTRACE";
    if (yama == YAMA_NOBODY)
        return error_new("Yama forbids all tracing (kernel.yama.ptrace_scope is 3), and only a "
                         "reboot with a lower setting changes that");
    if (own.capabilities >> CAP_SYS_PTRACE & 1)
        return error_new("a security policy (AppArmor, SELinux or seccomp) denies it, or it is "
                         "outside this user namespace. Run memattach on the host, as root");
    if (target->real_user != own.real_user || target->effective_user != own.real_user)
        return error_new("it belongs to uid %u, and memattach runs as uid %u without "
                         "CAP_SYS_PTRACE. %s",
                         target->effective_user, own.real_user, remedy);
    if (yama != YAMA_OFF && passes_but_for_yama(pid))
        return error_new("Yama limits tracing (kernel.yama.ptrace_scope is %d) and memattach lacks "
                         "CAP_SYS_PTRACE. %s, or set that to 0%s",
                         yama, remedy,
                         yama == YAMA_DESCENDANTS
                             ? ". A program that `memattach run` starts needs neither"
                             : "");
    return error_new("process %d has changed its user or group, is not dumpable or has "
                     "capabilities of its own, so tracing it takes CAP_SYS_PTRACE. %s",
                     pid, remedy);
}

/* CAP_SYS_PTRACE does not open another user's /proc/PID/fd, through which the ring is reached. */
static struct error *check_descriptors(pid_t pid)
{
    struct proc_path path = proc_path(pid, "fd");
    AUTO_CLOSE int folder = open(path.text, O_RDONLY | O_CLOEXEC);
    if (folder >= 0 || errno != EACCES)
        return NULL;
    return error_new("no permission to read %s, which is another user's. Run memattach as that "
                     "user, or add the capability DAC_READ_SEARCH or DAC_OVERRIDE",
                     path.text);
}

struct error *process_check_access(const struct process *process)
{
    pid_t pid = process->pid;
    struct proc_status status;
    TRY(proc_read_status(pid, &status));
    if (status.state == 'Z' || status.state == 'X')
        return process_exited_error(pid);

    /* This is checked like PTRACE_SEIZE, before the address is looked at. */
    uint64_t word;
    if (memory_word(&process->memory, 0, &word) || (errno != EPERM && errno != EACCES))
        return check_descriptors(pid);
    return error_prefix(explain_denial(pid, &status), "no permission to trace process %d: ", pid);
}
