#include "job.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/removal.h"

#define TIMEOUT_SECONDS 5
/* For this long we fork only between GCs. After that, the first few forks may come during a GC,
 * which the copy then finishes. */
#define BETWEEN_GCS_SECONDS 1.5
#define FORK_LIMIT 5
#define FORKS_DURING_GC 3
#define SHORTEST_DELAY 0.001
#define LONGEST_DELAY 0.05

struct error *job_check(struct snapshot_job *job)
{
    const struct snapshot_options *options = job->options;
    if (options->keep_going && !options->keep_going(options->context))
        return error_new("it was interrupted");
    return job->copy.thread.id ? headroom_guard_check(&job->guard) : NULL;
}

static struct error *prepare(struct snapshot_job *job)
{
    const struct process *process = job->process;
    TRY(process_check_access(process));
    TRY(maps_read(&job->survey.maps, process->pid));
    TRY(ruby_find(&job->ruby, &process->memory, &job->survey.maps));
    TRY(ruby_choose_layout(&job->ruby));
    if (job->ruby.layout.is_classic)
        return error_new("it runs Ruby %s, and snapshots need 2.5 or later. `memattach -p %d` "
                         "profiles it",
                         job->ruby.version, process->pid);
    TRY(ruby_vm_locate(&job->vm, &job->ruby));
    TRY(job_configure(job));
    return headroom_guard_init(&job->guard, process->pid);
}

static void forget_fork(struct snapshot_job *job)
{
    copy_end(&job->copy);
    headroom_guard_stop(&job->guard);
    origins_destroy(job->origins);
    job->origins = NULL;
    job->running.count = 0;
}

static struct error *reap(struct snapshot_job *job)
{
    struct removal removal = {.allow_seccomp = job->options->allow_seccomp};
    struct error *error = job->has_forked ? removal_run(&removal, job->process) : NULL;
    job->has_forked = error != NULL;
    job->result->pause_seconds = MAX(job->result->pause_seconds, removal.longest_pause);
    error = error_unless(error, ERROR_GONE);
    return error_suffix(error_prefix(error, "its forked copy cannot be reaped: "),
                        ". The process is safe, but has a zombie child until `memattach detach -p "
                        "%d` succeeds",
                        job->process->pid);
}

static struct error *try_once(struct snapshot_job *job, FILE *out)
{
    /* The zombie of the last try counts against limits on processes. */
    error_destroy(reap(job));
    if (!job->may_fork_in_gc && is_collecting(job, job->process))
        return error_of(ERROR_AGAIN, "it was collecting garbage");
    TRY(headroom_guard_check_tasks(&job->guard));
    TRY(job_fork(job));
    TRY(headroom_guard_start(&job->guard, &job->copy.process));
    TRY(fork_finish(&job->fork, &job->copy));
    TRY(job_await_answer(job));
    job->result->has_sites = job->origins;
    if (!job->origins)
        job->result->gaps = (struct heap_gaps){0};
    TRY(job_settle(job));
    return job_walk(job, out);
}

static struct error *try_until_done(struct snapshot_job *job, FILE *out)
{
    double start = clock_now(), delay = SHORTEST_DELAY;
    for (int forks = 0;;) {
        TRY(job_check(job));
        job->may_fork_in_gc = clock_now() > start + BETWEEN_GCS_SECONDS && forks < FORKS_DURING_GC;
        struct error *error = try_once(job, out);
        forks += job->copy.thread.id != 0;
        forget_fork(job);
        if (error && job->guard.shortage)
            return error_replace(error, headroom_guard_check(&job->guard));
        if (!error || error->kind != ERROR_AGAIN)
            return error;
        if (forks == FORK_LIMIT || clock_now() > start + TIMEOUT_SECONDS) {
            error->kind = ERROR_FAILED;
            return error_prefix(error, "it was never in a state that is safe to fork, so try again "
                                       "later. At the last attempt, ");
        }
        error_destroy(error);
        clock_sleep(delay);
        delay = MIN(delay * 1.1, LONGEST_DELAY);
    }
}

struct error *snapshot_take(const struct process *process, struct attachment *attachment,
                            const struct snapshot_options *options, FILE *out,
                            struct snapshot_result *result)
{
    struct snapshot_job job = {.process = process,
                               .attachment = attachment,
                               .options = options,
                               .result = result,
                               .fork.allow_seccomp = options->allow_seccomp};
    *result = (struct snapshot_result){0};
    struct error *error = prepare(&job);
    if (!error)
        error = try_until_done(&job, out);
    struct error *left = reap(&job);
    if (attachment)
        attachment_note_pause(attachment, result->pause_seconds);

    vec_deinit(&job.running);
    vec_deinit(&job.safe_points);
    vec_deinit(&job.allocator_entries);
    ruby_deinit(&job.ruby);
    survey_deinit(&job.survey);
    if (error && process_has_exited(process)) {
        error_destroy(left);
        return error_replace(error, process_exited_error(process->pid));
    }
    error = left ? error_replace(error, left) : error_suffix(error, ". The process is unchanged");
    return error_prefix(error, "cannot take a snapshot of process %d: ", process->pid);
}
