#include "restart.h"
#include "memattach/base/scope.h"
#include "memattach/os/tracee/seccomp.h"

static bool allows_restart(const struct thread *thread, const struct registers *registers)
{
    AUTO(seccomp_deinit) struct seccomp_filters filters = {0};
    struct system_call call = registers_call(registers);
    call.name = "restart_syscall";
    call.number = SYS_restart_syscall;
    struct error *error = thread->filter == FILTER_PRESENT ? seccomp_read_programs(thread, &filters)
                                                           : seccomp_read(NULL, thread, &filters);
    return succeeded(error) && succeeded(seccomp_check(&filters, &call, registers_pc(registers))) &&
           !filters.unreadable;
}

void restart_make_safe(struct thread *thread)
{
    struct registers registers = {0};
    if (thread->filter == FILTER_HARMLESS || thread->state == THREAD_RUNNING ||
        thread->state == THREAD_GONE || !registers_read(thread->id, &registers))
        return;
    /* A thread that is in restart_syscall already has passed its filter. */
    if (registers_interruption(&registers) != RESTART_BLOCK ||
        registers_call(&registers).number == SYS_restart_syscall)
        return;
    if (allows_restart(thread, &registers)) {
        if (thread->filter == FILTER_PRESENT)
            thread->filter = FILTER_HARMLESS;
        return;
    }
    registers_repeat_call(&registers);
    registers_write(thread->id, &registers);
}
