#include "memattach/session/attachment.h"
#include "../probes/calls/tracing.h"
#include "../probes/malloc/native.h"
#include "../probes/objects/classic.h"
#include "buffers.h"
#include "holdover.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/heirs.h"
#include "memattach/inject/removal.h"
#include "own_memory.h"
#include "readings.h"
#include "retry.h"

#include <string.h>
#include <unistd.h>

static struct error *clean_up(struct attachment *attachment)
{
    struct removal removal = {.allow_seccomp = attachment->settings.allow_seccomp};
    struct error *error = removal_run(&removal, &attachment->process);
    attachment->longest_pause = MAX(attachment->longest_pause, removal.longest_pause);
    return error;
}

static struct error *make_plan(struct attachment *attachment)
{
    struct plan *plan = &attachment->plan;
    const struct process *process = &attachment->process;
    for (int tries = 1;; tries++) {
        plan_deinit(plan);
        struct error *error = plan_make(plan, process, &attachment->settings);
        if (!awaits_retry(error, tries))
            return error;
        if (survey_is_clean(&plan->survey))
            continue;
        TRY(error_prefix(clean_up(attachment),
                         "an earlier memattach's patches cannot be removed: "));
        if (!attachment->settings.subprocesses)
            attachment->settings.notify("removed what an earlier memattach left in process %d",
                                        process->pid);
    }
}

/* A process has lost its memory some time before its pidfd says that it has exited. */
static bool is_exiting(const struct process *process)
{
    struct proc_stat stat;
    return process_has_exited(process) || !proc_read_stat(process->pid, &stat) || stat.dying;
}

static uint64_t program_kilobytes(const struct process *process)
{
    struct proc_status status;
    error_destroy(proc_read_status(process->pid, &status));
    return status.program_kilobytes;
}

static struct error *refusal(const struct attachment *attachment, struct error *error)
{
    if (is_exiting(&attachment->process)) {
        error_destroy(error);
        return error_of(ERROR_GONE, "process %d has exited", attachment->process.pid);
    }
    return error_suffix(error_prefix(error, "cannot profile process %d: ", attachment->process.pid),
                        ". The process is unchanged");
}

struct error *attachment_create(struct attachment **created, struct process *process,
                                const struct settings *settings)
{
    struct attachment *attachment = *created = calloc(1, sizeof(*attachment));
    if (!attachment)
        return error_no_memory();
    attachment->process = *process;
    attachment->settings = *settings;
    attachment->program_kilobytes = program_kilobytes(process);
    *process = (struct process){0};
    pthread_mutex_init(&attachment->lock, NULL);
    /* If memory runs out, the process must not be the one to die. */
    error_destroy(process_offer_to_oom_killer(getpid()));
    struct error *error = make_plan(attachment);
    return error ? refusal(attachment, error) : NULL;
}

static struct error *start_reading(struct attachment *attachment)
{
    struct ring_header *ring = (struct ring_header *)attachment->plan.injection.shared;
    TRY(ring_reader_create(&attachment->reader, ring));
    ring->inquiry.sample_rate = attachment->settings.sample_rate;
    TRY(tally_create(&attachment->tally, &attachment->plan.ruby.layout,
                     attachment->settings.sample_rate, ring));
    TRY(tracing_start(attachment));
    take_vm_readings(attachment, &attachment->latest);
    TRY(native_start(attachment));
    buffers_hold_back(attachment);
    return NULL;
}

static struct error *try_start(struct attachment *attachment, bool *changed)
{
    struct plan *plan = &attachment->plan;
    struct tracee tracee;
    struct error *error = tracee_stop(&tracee, &attachment->process);
    if (!error)
        error = plan_complete(plan, &tracee);
    if (!error)
        error =
            injection_apply(&plan->injection, &tracee, attachment->settings.allow_seccomp, changed);
    if (!error)
        error = native_enter_threads(plan, &tracee);
    if (!error)
        error = start_reading(attachment);
    double pause = tracee_resume(&tracee);
    attachment->longest_pause = MAX(attachment->longest_pause, pause);
    return error;
}

static struct error *roll_back(struct attachment *attachment)
{
    ring_reader_destroy(attachment->reader);
    attachment->reader = NULL;
    injection_deinit(&attachment->plan.injection); /* so that it has no owner */
    struct error *error = clean_up(attachment);
    if (!error || error->kind != ERROR_GONE)
        return error;
    error_destroy(error);
    return NULL;
}

struct error *attachment_start(struct attachment *attachment)
{
    pid_t pid = attachment->process.pid;
    for (int tries = 1;; tries++) {
        bool changed = false;
        struct error *error = try_start(attachment, &changed);
        if (!error)
            break;
        struct error *left = changed ? roll_back(attachment) : NULL;
        if (left) {
            error = error_suffix(error_prefix(error, "cannot profile process %d: ", pid),
                                 ". Undoing the first steps failed too (%s). The process is safe, "
                                 "but changed: `memattach detach -p %d` restores it",
                                 left->message, pid);
            error_destroy(left);
            return error;
        }
        if (!awaits_retry(error, tries))
            return refusal(attachment, error);
        error = make_plan(attachment);
        if (error)
            return refusal(attachment, error);
    }

    attachment->live = true;
    take_usage_readings(attachment);
    attachment->attached = attachment->interval_start = attachment->latest;
    buffers_open(attachment);
    own_memory_start(attachment);
    proc_read_command(pid, attachment->settings.strings, attachment->command,
                      sizeof(attachment->command));
    proc_read_link(pid, "cwd", attachment->directory, sizeof(attachment->directory));
    survey_deinit(&attachment->plan.survey);
    add_moment(attachment, true);
    return NULL;
}

void attachment_destroy(struct attachment *attachment)
{
    if (!attachment)
        return;
    native_destroy(attachment->native);
    tally_destroy(attachment->tally);
    ring_reader_destroy(attachment->reader);
    error_destroy(attachment->read_error);
    free(attachment->last_allocation);
    free(attachment->tracing);
    vec_deinit(&attachment->timeline);
    plan_deinit(&attachment->plan);
    process_close(&attachment->process);
    pthread_mutex_destroy(&attachment->lock);
    free(attachment);
}

uint64_t attachment_drain(struct attachment *attachment)
{
    pthread_mutex_lock(&attachment->lock);
    uint64_t bytes =
        attachment->holdover ? holdover_drain(attachment) : drain_locked(attachment, false);
    pthread_mutex_unlock(&attachment->lock);
    return bytes;
}

static bool is_still_patched(const struct attachment *attachment)
{
    return journal_is_in(&attachment->plan.injection.journal, &attachment->process.memory) &&
           !process_has_exited(&attachment->process);
}

bool attachment_is_asked_to_finish(const struct attachment *attachment)
{
    return __atomic_load_n(&attachment->plan.injection.shared->finish, __ATOMIC_RELAXED);
}

static void hook_new_libraries(struct attachment *attachment)
{
    struct error *error = imports_refresh(attachment->plan.imports, &attachment->longest_pause);
    if (error && error->kind == ERROR_FAILED)
        attachment->settings.notify("cannot yet hook a library that process %d has loaded: %s",
                                    attachment->process.pid, error->message);
    error_destroy(error);
}

bool attachment_tick(struct attachment *attachment)
{
    if (!is_still_patched(attachment))
        return false;
    if (attachment->plan.imports)
        hook_new_libraries(attachment);
    native_tick(attachment);
    pthread_mutex_lock(&attachment->lock);
    take_readings(attachment);
    bool readable = !attachment->read_error;
    pthread_mutex_unlock(&attachment->lock);
    add_moment(attachment, false);
    return readable && own_memory_lasts(attachment);
}

static uint64_t events_dropped(const struct attachment *attachment)
{
    return ring_dropped(attachment->reader) + native_dropped(attachment);
}

/* Events are read between the steps, unless they are being lost all the same: a reader that is
 * slower than the target would have a whole ring to read before each step. */
void attachment_measure_buffers(struct attachment *attachment)
{
    size_t cursor = 0;
    uint64_t dropped_before = 0;
    for (bool more = is_still_patched(attachment); more;) {
        pthread_mutex_lock(&attachment->lock);
        if (!cursor)
            dropped_before = events_dropped(attachment);
        drain_locked(attachment, false);
        do
            more = tally_measure_buffers(attachment->tally, &attachment->process.memory, &cursor);
        while (more && events_dropped(attachment) > dropped_before);
        pthread_mutex_unlock(&attachment->lock);
    }
    attachment->buffers_measured = is_still_patched(attachment);
}

/* They are kept apart at first, so that the stopped process never waits for the lock. */
struct last_readings {
    struct attachment *attachment;
    struct milestone milestone;
};

static void take_last_vm_readings(void *context)
{
    struct last_readings *last = context;
    take_vm_readings(last->attachment, &last->milestone);
    classic_copy_last_allocation(last->attachment);
}

static enum profile_ending ending_without_patches(const struct attachment *attachment)
{
    if (is_exiting(&attachment->process))
        return PROFILE_EXITED;
    return attachment_is_asked_to_finish(attachment) ? PROFILE_RESTORED : PROFILE_EXECED;
}

/* Patches that we may no longer read are still there, unless it runs another program, as it does
 * after an exec of one that is setuid. */
static struct error *check_access_remains(const struct attachment *attachment)
{
    struct error *denial = process_check_access(&attachment->process);
    if (!denial || program_kilobytes(&attachment->process) == attachment->program_kilobytes)
        return denial;
    error_destroy(denial);
    return NULL;
}

static struct error *restore(struct attachment *attachment)
{
    pid_t pid = attachment->process.pid;
    struct last_readings last = {attachment, attachment->latest};
    struct removal removal = {.only_cookie = attachment->plan.injection.journal.header.cookie,
                              .allow_seccomp = attachment->settings.allow_seccomp,
                              .on_unpatched = take_last_vm_readings,
                              .context = &last};
    struct error *error =
        is_still_patched(attachment) ? removal_run(&removal, &attachment->process) : NULL;
    if (!error && !removal.found)
        error = check_access_remains(attachment);
    pthread_mutex_lock(&attachment->lock);
    attachment->latest = last.milestone;
    pthread_mutex_unlock(&attachment->lock);
    attachment->longest_pause = MAX(attachment->longest_pause, removal.longest_pause);
    if (error && (error->kind == ERROR_GONE || process_has_exited(&attachment->process))) {
        error_destroy(error);
        error = NULL;
        removal.found = false;
    }
    if (!error) {
        attachment->counted_to_the_end = removal.found;
        attachment->ending = removal.found ? PROFILE_RESTORED : ending_without_patches(attachment);
        return NULL;
    }
    attachment->ending = removal.unpatched ? PROFILE_LEFT_INERT : PROFILE_NOT_RESTORED;
    return error_suffix(error_prefix(error, "cannot fully restore process %d: ", pid),
                        ". %s, until `memattach detach -p %d` succeeds",
                        removal.unpatched ? "Ruby's code is original again, but some idle memory "
                                            "of memattach's stays mapped"
                                          : "It is safe, but stays patched",
                        pid);
}

struct error *attachment_finish(struct attachment *attachment)
{
    if (!attachment->live)
        return NULL;
    attachment_measure_buffers(attachment);
    native_measure_memory(attachment);
    attachment->latest.time = clock_now();
    struct error *error = restore(attachment);
    attachment->live = false;
    take_usage_readings(attachment);

    pthread_mutex_lock(&attachment->lock);
    drain_locked(attachment, true);
    error_keep_first(&attachment->read_error, classic_count_last_allocation(attachment));
    take_tally_readings(attachment);
    pthread_mutex_unlock(&attachment->lock);
    add_moment(attachment, true);
    error_keep_first(&error, tracing_conclude(attachment));

    size_t heirs = 0;
    struct heir_search search = {.allow_seccomp = attachment->settings.allow_seccomp,
                                 .notify = attachment->settings.notify,
                                 .source = attachment->process.pid,
                                 .source_name = attachment->name,
                                 .injected_at = attachment->attached.time};
    error_keep_first(&error, heirs_restore(&search, &attachment->plan.injection.journal, &heirs));
    if (heirs && !attachment->settings.subprocesses)
        attachment->settings.notify("also restored %zu that process %d forked meanwhile", heirs,
                                    attachment->process.pid);
    return error;
}
