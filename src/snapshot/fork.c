/* Pauses the process and forks it. The later steps work on the copy. */
#include "job.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/probes/probes.h"

bool is_collecting(const struct snapshot_job *job, const struct process *process)
{
    uint8_t flags = 0;
    return memory_read(&process->memory, job->config.gc_flags, &flags, sizeof(flags)) &&
           flags & GC_FLAG_DURING;
}

/* The copy gets neither a profiler's ring nor its stack, so it could not go on from there. */
static bool is_in_hook(const struct snapshot_job *job, const struct registers *registers)
{
    VEC_EACH (journal, &job->survey.journals) {
        struct range ours = {journal->header.start, journal_end(journal)};
        if (range_has(ours, registers_pc(registers)) || range_has(ours, registers_sp(registers)))
            return true;
    }
    return false;
}

static struct error *note_thread(struct snapshot_job *job, const struct thread *thread)
{
    struct registers registers;
    TRY(thread_get_registers(thread, &registers));
    if (thread->id == job->process->pid)
        job->main_thread = registers;
    if (is_in_hook(job, &registers))
        return error_of(ERROR_AGAIN, "a thread was inside a profiler's hook");
    if (registers_interruption(&registers) || !registers_pc(&registers))
        return NULL;
    TRY(VEC_RESERVE(&job->running, job->running.count + 1));
    return thread_save(thread, &job->running.items[job->running.count++]);
}

static struct error *examine(struct snapshot_job *job, struct tracee *tracee)
{
    struct ruby_counters counters = {0};
    TRY(thread_settle(tracee, tracee_thread(tracee, job->process->pid)));
    if (!ruby_vm_read(&job->vm, &counters))
        return error_new("its VM has shut down, or it runs another program now");
    VEC_EACH (thread, &tracee->threads)
        TRY(note_thread(job, thread));
    if (is_collecting(job, job->process) && !(job->may_fork_in_gc && job->running.count))
        return error_of(ERROR_AGAIN, "it was collecting garbage");
    TRY(ruby_vm_check_frames(&job->vm, registers_thread_pointer(&job->main_thread)));

    struct proc_stat stat = {0};
    proc_read_stat(job->process->pid, &stat);
    job->result->rss_bytes = stat.rss_bytes;
    job->result->gcs = counters.gcs;
    job->result->major_gcs = counters.major_gcs;
    job->result->time = clock_now();
    job->wall_time = clock_wall();
    return NULL;
}

/* With the attachment's lock held, so that the tally stays at the moment of the fork. */
static struct error *stop_and_fork(struct snapshot_job *job)
{
    struct tracee tracee;
    struct error *error = tracee_stop(&tracee, job->process);
    if (!error)
        error = examine(job, &tracee);
    if (!error) {
        job->has_forked = true;
        error = fork_stopped(&job->fork, &tracee, &job->copy);
    }
    if (!error && job->attachment)
        job->result->gaps = objects_halt(job->attachment);
    if (!error && !job->attachment)
        job_inquire(job);
    double pause = tracee_resume(&tracee);
    job->result->pause_seconds = MAX(job->result->pause_seconds, pause);
    TRY(error);
    /* After the pause, which would otherwise last as long as the reader needs to catch up. */
    return job->attachment ? objects_take_origins(job->attachment, &job->origins) : NULL;
}

struct error *job_fork(struct snapshot_job *job)
{
    survey_deinit(&job->survey);
    TRY(survey_take(&job->survey, job->process));
    TRY(fork_prepare(&job->fork, job->process, &job->survey.maps));

    struct attachment *attachment = job->attachment;
    if (attachment) {
        attachment_lock(attachment);
        attachment_drain_locked(attachment);
    }
    struct error *error = stop_and_fork(job);
    if (attachment)
        attachment_unlock(attachment);
    return error;
}
