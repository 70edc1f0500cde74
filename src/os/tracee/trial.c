/* The child adds a filter that answers every call with SECCOMP_RET_TRACE. That ranks below a kill,
 * a trap or an error, and above a pass: see seccomp(2). So a call stops for us, unmade, exactly if
 * the inherited filters let it through. */
#include "trial.h"
#include "memattach/arch/remote_code.h"
#include "memattach/base/scope.h"
#include "same_filter.h"
#include "wait.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

struct trial {
    struct tracee *tracee;
    unsigned filter_count;
    bool may_restart;
    struct thread thread;
    struct registers at_call;
    struct VEC(struct system_call) allowed; /* so far, since most are asked about twice */
};

static _Noreturn void be_trial_child(pid_t parent)
{
    struct sock_filter step = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
    struct sock_fprog program = {1, &step};
    /* It must leave no core when the filter kills it, and must not outlive us. */
    if (!prctl(PR_SET_DUMPABLE, 0L) && !prctl(PR_SET_PDEATHSIG, (long)SIGKILL) &&
        !trace(PTRACE_TRACEME, 0, 0, 0) && getppid() == parent &&
        !prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
        !prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program))
        trial_begin();
    _exit(EXIT_FAILURE);
}

static void kill_child(struct trial *trial)
{
    pid_t id = trial->thread.id;
    int status = 0;
    if (trial->thread.state != THREAD_GONE && !kill(id, SIGKILL))
        while (waitpid(id, &status, 0) < 0 ? errno == EINTR : WIFSTOPPED(status))
            continue;
    trial->thread.state = THREAD_GONE;
}

static struct error *start_child(struct trial *trial)
{
    struct thread *thread = &trial->thread;
    pid_t parent = getpid(), id = fork();
    if (!id)
        be_trial_child(parent);
    if (id < 0)
        return error_system("memattach cannot fork");
    *thread = (struct thread){.id = id, .filter = FILTER_HARMLESS};
    TRY(thread_await(trial->tracee, thread, false));
    if (thread->state != THREAD_SIGNALLED || thread->signal != SIGTRAP ||
        trace(PTRACE_SETOPTIONS, id, 0, PTRACE_O_TRACESECCOMP))
        return error_new("memattach may not trace a child of its own and give it a filter");
    return thread_get_registers(thread, &trial->at_call);
}

/* After a stop for the filter, the new registers make the kernel skip the call before. */
static struct error *run_call(struct trial *trial, const struct system_call *call)
{
    struct thread *thread = &trial->thread;
    if (thread->state == THREAD_GONE)
        TRY(start_child(trial));
    struct registers registers = trial->at_call;
    registers_load_call(&registers, call, (uintptr_t)trial_system_call);
    TRY(thread_set_registers(thread, &registers));
    if (trace(PTRACE_CONT, thread->id, 0, 0))
        return error_system("cannot continue memattach's own child");
    thread->state = THREAD_RUNNING;
    TRY(thread_await(trial->tracee, thread, true));
    if (thread->state == THREAD_SIGNALLED && thread->signal == SIGSTOP)
        return error_of(ERROR_AGAIN, "memattach's own child was stopped");
    return NULL;
}

struct error *trial_try(struct trial *trial, const struct system_call *call, uint32_t *action)
{
    *action = SECCOMP_RET_ALLOW;
    VEC_EACH (known, &trial->allowed)
        if (known->number == call->number &&
            !memcmp(known->arguments, call->arguments, sizeof(call->arguments)))
            return NULL;

    const struct thread *thread = &trial->thread;
    struct error *error = run_call(trial, call);
    if (error) {
        kill_child(trial);
        return error_prefix(error, "cannot try %s under its seccomp filter: ", call->name);
    }
    if (thread->state == THREAD_IN_KERNEL && thread->event == PTRACE_EVENT_SECCOMP)
        return VEC_PUSH(&trial->allowed, *call);
    bool returned = thread->state == THREAD_SIGNALLED && thread->signal == SIGTRAP;
    *action = returned ? SECCOMP_RET_ERRNO : SECCOMP_RET_KILL_PROCESS;
    return NULL;
}

static struct error *start(struct tracee *tracee)
{
    unsigned count = 0;
    const char *doubt = same_filter_doubt(tracee->process->pid, &count);
    if (doubt)
        return error_new("%s", doubt);
    tracee->trial = malloc(sizeof(*tracee->trial));
    if (!tracee->trial)
        return error_no_memory();
    *tracee->trial =
        (struct trial){.tracee = tracee, .filter_count = count, .thread.state = THREAD_GONE};
    TRY(start_child(tracee->trial));
    uint32_t action;
    TRY(trial_try(tracee->trial, &SYSTEM_CALL(restart_syscall, 0), &action));
    tracee->trial->may_restart = action == SECCOMP_RET_ALLOW;
    return NULL;
}

void trial_start(struct tracee *tracee)
{
    struct error *doubt = start(tracee);
    if (doubt)
        trial_end(tracee);
    tracee->doubt = doubt;
}

void trial_end(struct tracee *tracee)
{
    if (tracee->trial) {
        kill_child(tracee->trial);
        vec_deinit(&tracee->trial->allowed);
    }
    free(tracee->trial);
    error_destroy(tracee->doubt);
    tracee->trial = NULL;
    tracee->doubt = NULL;
}

bool trial_covers(const struct tracee *tracee, unsigned filter_count)
{
    return tracee->trial && tracee->trial->filter_count == filter_count;
}

bool trial_may_restart(const struct tracee *tracee, unsigned filter_count)
{
    return trial_covers(tracee, filter_count) && tracee->trial->may_restart;
}
