#include "restart.h"
#include "memattach/base/scope.h"
#include "wait.h"

#include <sys/ptrace.h>

static bool allows_restart(const struct thread *thread, const struct user_regs_struct *registers)
{
    AUTO(seccomp_deinit) struct seccomp_filters filters = {0};
    struct system_call call =
        SYSTEM_CALL(restart_syscall, registers->rdi, registers->rsi, registers->rdx, registers->r10,
                    registers->r8, registers->r9);
    struct error *error = thread->filter == FILTER_PRESENT ? seccomp_read_programs(thread, &filters)
                                                           : seccomp_read(NULL, thread, &filters);
    if (!error)
        error = seccomp_check(&filters, &call, registers->rip);
    bool allowed = !error && !filters.unreadable;
    error_destroy(error);
    return allowed;
}

void restart_make_safe(struct thread *thread)
{
    struct user_regs_struct registers = {0};
    if (thread->filter == FILTER_HARMLESS || thread->state == THREAD_RUNNING ||
        thread->state == THREAD_GONE || trace(PTRACE_GETREGS, thread->id, 0, (uintptr_t)&registers))
        return;
    /* A thread that is in restart_syscall already has passed its filter. */
    if ((long)registers.orig_rax < 0 || (long)registers.rax != -RESTART_BLOCK ||
        registers.orig_rax == SYS_restart_syscall)
        return;
    if (allows_restart(thread, &registers)) {
        if (thread->filter == FILTER_PRESENT)
            thread->filter = FILTER_HARMLESS;
        return;
    }
    /* Both results become EINTR if a handler runs: handle_signal in arch/x86/kernel/signal.c. */
    registers.rax = (uint64_t)-RESTART_NO_HANDLER;
    trace(PTRACE_SETREGS, thread->id, 0, (uintptr_t)&registers);
}
