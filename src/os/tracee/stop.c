/* Stopping all threads, and letting them go. */
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "restart.h"
#include "trial.h"
#include "wait.h"

#include <errno.h>
#include <sched.h>
#include <sys/ptrace.h>

#define SCAN_LIMIT 100

static struct tracee *volatile seizing;
static struct VEC(struct thread) stragglers;

/* PTRACE_SEIZE blocks while the process is in exec, and exec waits for us to reap its threads. */
static void reap_while_seizing(int signal)
{
    (void)signal;
    int saved = errno;
    if (seizing)
        tracee_poll(seizing);
    errno = saved;
}

static void mask_child_signal(int how)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    pthread_sigmask(how, &child, NULL);
}

/* Neither Ctrl-Z nor a busy machine should hold us up while the process waits for us. */
static void raise_priority(struct tracee *tracee)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &tracee->signal_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_while_seizing},
              &tracee->child_action);
    tracee->raised_priority = sched_getscheduler(0) == SCHED_OTHER &&
                              !sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
}

static void restore_priority(const struct tracee *tracee)
{
    if (tracee->raised_priority)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    sigaction(SIGCHLD, &tracee->child_action, NULL);
    pthread_sigmask(SIG_SETMASK, &tracee->signal_mask, NULL);
}

static int compare_threads(const void *left, const void *right)
{
    return COMPARE(((const struct thread *)left)->id, ((const struct thread *)right)->id);
}

static struct thread *find_among(const struct tracee *tracee, size_t count, pid_t id)
{
    return count ? bsearch(&(struct thread){.id = id}, tracee->threads.items, count,
                           sizeof(struct thread), compare_threads)
                 : NULL;
}

struct thread *tracee_thread(const struct tracee *tracee, pid_t id)
{
    return find_among(tracee, tracee->threads.count, id);
}

static struct error *seize(const struct process *process, pid_t id, bool *ours)
{
    *ours = trace(PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD) == 0;
    int reason = errno;
    if (*ours || reason == ESRCH)
        return NULL;

    struct proc_status status = proc_status_of(id);
    *ours = status.tracer == getpid();
    if (*ours || !status.state || status.state == 'Z' || status.state == 'X')
        return NULL;
    if (status.tracer)
        return error_of(ERROR_AGAIN,
                        "process %d is being traced by process %d, and can have only one tracer. "
                        "Detach that debugger or tracer first",
                        process->pid, status.tracer);
    TRY(process_check_access(process));
    errno = reason;
    struct error *error = error_system("cannot trace thread %d", id);
    if (reason != EPERM)
        return error;
    error->kind = ERROR_AGAIN;
    return error_suffix(error, ". A tracer outside this PID namespace may hold it, or a seccomp "
                               "filter on memattach may forbid ptrace");
}

/* io_uring's workers run none of the process's code, and a stop would fail their requests with
 * EINTR. The filter is looked up here because reading /proc would lengthen the pause. */
static bool needs_stop(const struct tracee *tracee, struct thread *thread)
{
    struct proc_status status = proc_status_of(thread->id);
    struct proc_stat stat;
    thread->unfiltered = status.state && !status.seccomp_mode;
    if (thread->unfiltered || trial_may_restart(tracee, status.seccomp_filters))
        thread->filter = FILTER_HARMLESS;
    else if (status.state)
        thread->filter = FILTER_PRESENT;
    return !(status.named_as_io_worker && proc_read_stat(thread->id, &stat) && stat.io_worker);
}

static struct error *seize_new_threads(struct tracee *tracee, const struct id_list *ids)
{
    size_t known = tracee->threads.count;
    TRY(VEC_RESERVE(&tracee->threads, known + ids->count));
    struct error *error = NULL;
    seizing = tracee;
    mask_child_signal(SIG_UNBLOCK);
    for (size_t i = 0; i < ids->count && !error; i++) {
        bool ours = false;
        struct thread thread = {.id = ids->items[i]};
        if (!find_among(tracee, known, thread.id) && needs_stop(tracee, &thread))
            error = seize(tracee->process, thread.id, &ours);
        if (ours) {
            tracee->threads.items[tracee->threads.count] = thread;
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
            tracee->threads.count++;
        }
    }
    mask_child_signal(SIG_BLOCK);
    seizing = NULL;
    VEC_SORT(&tracee->threads, compare_threads);
    return error;
}

static struct error *stop_running_threads(struct tracee *tracee)
{
    if (tracee->stopped_at == 0)
        tracee->stopped_at = clock_now();
    struct error *error = NULL;
    VEC_EACH (thread, &tracee->threads)
        if (thread->state == THREAD_RUNNING && trace(PTRACE_INTERRUPT, thread->id, 0, 0) &&
            errno != ESRCH)
            error_keep_first(&error, error_system("cannot stop thread %d", thread->id));
    VEC_EACH (thread, &tracee->threads)
        if (!error)
            error = thread_await(tracee, thread, false);

    size_t kept = 0;
    VEC_EACH (thread, &tracee->threads)
        if (thread->state != THREAD_GONE)
            tracee->threads.items[kept++] = *thread;
    tracee->threads.count = kept;
    return error;
}

struct error *tracee_stop(struct tracee *tracee, const struct process *process)
{
    *tracee = (struct tracee){.process = process};
    tracee_release_stragglers();
    raise_priority(tracee);
    trial_start(tracee);

    AUTO(vec_deinit) struct id_list ids = {0};
    for (int scan = 0; scan < SCAN_LIMIT; scan++) {
        size_t known = tracee->threads.count;
        /* Those that we hold can neither start a thread nor end. */
        if (tracee_thread(tracee, process->pid) && known == proc_count_threads(process->pid))
            return NULL;
        TRY(proc_list(process->pid, "task", &ids));
        /* While the pidfd is quiet, the PID has not passed to another process. */
        if (process_has_exited(process))
            break;
        TRY(seize_new_threads(tracee, &ids));
        if (tracee->threads.count > known)
            TRY(stop_running_threads(tracee));
        else if (tracee_thread(tracee, process->pid))
            return NULL;
        else
            break;
    }
    if (tracee_thread(tracee, process->pid) && !process_has_exited(process))
        return error_of(ERROR_AGAIN, "process %d starts threads too fast to stop", process->pid);
    return process_exited_error(process->pid);
}

static bool release(struct thread *thread, bool keep_tracing)
{
    if (thread->state == THREAD_GONE)
        return true;
    restart_make_safe(thread);
    int request = !keep_tracing ? PTRACE_DETACH : thread->job_stopped ? PTRACE_LISTEN : PTRACE_CONT;
    uint64_t signal = thread->state == THREAD_SIGNALLED ? (uint64_t)thread->signal : 0;
    return thread->state != THREAD_RUNNING && !trace(request, thread->id, 0, signal);
}

void tracee_release_stragglers(void)
{
    size_t kept = 0;
    VEC_EACH (thread, &stragglers) {
        thread->state = THREAD_RUNNING;
        thread->filter = FILTER_UNKNOWN;
        thread_poll(thread, true);
        if (thread->state == THREAD_RUNNING && trace(PTRACE_INTERRUPT, thread->id, 0, 0))
            continue; /* no longer ours */
        if (!release(thread, false))
            stragglers.items[kept++] = *thread;
    }
    stragglers.count = kept;
}

double tracee_resume(struct tracee *tracee)
{
    const struct process *process = tracee->process;
    VEC_EACH (thread, &tracee->threads) {
        bool held = process->held && thread->id == process->pid;
        if (!release(thread, held) && !held)
            error_destroy(VEC_PUSH(&stragglers, *thread));
    }
    double seconds = tracee->stopped_at == 0 ? 0 : clock_now() - tracee->stopped_at;
    for (int try = 0; try < 10 && stragglers.count; try++) {
        tracee_release_stragglers();
        clock_sleep(0.0002);
    }
    trial_end(tracee);
    restore_priority(tracee);
    vec_deinit(&tracee->threads);
    return seconds;
}
