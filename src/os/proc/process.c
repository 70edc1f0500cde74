#include "memattach/os/proc/process.h"
#include "memattach/base/scope.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#define READ_TRIES 3

static struct iovec remote_range(uint64_t address, size_t size)
{
    return (struct iovec){(void *)address, size}; // NOLINT(performance-no-int-to-ptr)
}

static size_t read_remote(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const struct process *process = (const struct process *)memory;
    struct iovec local = {buffer, size}, remote = remote_range(address, size);
    /* Callers take a failure to mean that nothing is there, which a kernel short of memory does
     * not. */
    for (int tries = 1;; tries++) {
        ssize_t count = process_vm_readv(process->pid, &local, 1, &remote, 1, 0);
        if (count >= 0 || errno != ENOMEM || tries == READ_TRIES)
            return count < 0 ? 0 : (size_t)count;
    }
}

bool process_write(const struct process *process, uint64_t address, const void *bytes, size_t size)
{
    struct iovec local = {(void *)bytes, size}, remote = remote_range(address, size);
    return process_vm_writev(process->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static struct error *check_proc_mount(void)
{
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid())
        return NULL;
    return error_new("/proc is missing or belongs to another PID namespace. Mount this "
                     "namespace's own: mount -t proc proc /proc");
}

static struct error *explain_open_failure(pid_t pid)
{
    if (errno == ESRCH)
        return error_of(ERROR_GONE,
                        "there is no process %d. `memattach list` shows the visible Ruby processes",
                        pid);
    if (errno == ENOSYS)
        return error_new("pidfd_open is missing: memattach needs Linux 5.3 or later, and cannot "
                         "work under gVisor, which also refuses MADV_WIPEONFORK");

    struct error *error = error_system("cannot open process %d", pid);
    pid_t process = proc_status_of(pid).process;
    if (!process || process == pid)
        return error;
    return error_replace(
        error, error_new("%d is a thread of process %d. Use -p %d", pid, process, process));
}

struct error *process_open(struct process *process, pid_t pid)
{
    *process = (struct process){0};
    TRY(check_proc_mount());
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return explain_open_failure(pid);
    *process = (struct process){.memory = {read_remote}, .pid = pid, .pidfd = pidfd};
    return NULL;
}

void process_close(struct process *process)
{
    if (process->pid)
        close(process->pidfd);
    process->pid = 0;
}

bool process_has_exited(const struct process *process)
{
    return poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) > 0;
}

struct error *process_exited_error(pid_t pid)
{
    return error_of(ERROR_GONE, "process %d has exited", pid);
}

double process_cpu_seconds(const struct process *process)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(process->pid, &clock) || clock_gettime(clock, &time))
        return 0;
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
