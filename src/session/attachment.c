#include "attachment_state.h"
#include "handover.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/children.h"
#include "memattach/inject/removal.h"
#include "memattach/session/retry.h"

#include <unistd.h>

const struct process *attachment_process(const struct attachment *attachment)
{
    return &attachment->process;
}

const struct ruby_vm *attachment_vm(const struct attachment *attachment)
{
    return &attachment->plan.vm;
}

const struct settings *attachment_settings(const struct attachment *attachment)
{
    return &attachment->settings;
}

const struct attachment_status *attachment_status(const struct attachment *attachment)
{
    return &attachment->status;
}

struct probe *attachment_probe(const struct attachment *attachment, const struct probe_ops *ops)
{
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops == ops)
            return probe;
    return NULL;
}

void attachment_note_pause(struct attachment *attachment, double seconds)
{
    attachment->status.longest_pause = MAX(attachment->status.longest_pause, seconds);
}

/* `found` is false if the survey only saw another memattach in the middle of its attach. */
static struct error *clean_up(struct attachment *attachment, bool *found)
{
    struct removal removal = {.allow_seccomp = attachment->settings.allow_seccomp};
    struct error *error = removal_run(&removal, &attachment->process);
    attachment_note_pause(attachment, removal.longest_pause);
    *found = removal.found;
    return error;
}

/* A watch takes the process back once we are done. False if it has none, or one that is stopped. */
static bool borrow_from_watch(const struct attachment *attachment)
{
    const struct survey *survey = &attachment->plan.survey;
    const struct process *process = &attachment->process;
    bool stopped = false;
    return !attachment->settings.keeps_watch && survey_owner_yields(survey, process) &&
           succeeded(
               handover_request(survey, process, &attachment->settings, REQUEST_YIELD, &stopped)) &&
           !stopped;
}

static struct error *make_plan(struct attachment *attachment)
{
    struct plan *plan = &attachment->plan;
    const struct process *process = &attachment->process;
    for (int tries = 1;; tries++) {
        plan_deinit(plan);
        struct error *error = plan_make(plan, process, &attachment->settings);
        if (error && tries < TRY_LIMIT && borrow_from_watch(attachment)) {
            error_destroy(error);
            continue;
        }
        if (!awaits_retry(error, tries))
            return error;
        if (survey_is_clean(&plan->survey))
            continue;
        bool found = false;
        TRY(error_prefix(clean_up(attachment, &found),
                         "an earlier memattach's patches cannot be removed: "));
        if (found && !attachment->settings.subprocesses)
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

static struct error *refusal(const struct attachment *attachment, struct error *error)
{
    if (is_exiting(&attachment->process))
        return error_replace(error, process_exited_error(attachment->process.pid));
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
    attachment->program_kilobytes = proc_status_of(process->pid).program_kilobytes;
    *process = (struct process){0};
    pthread_mutex_init(&attachment->lock, NULL);
    /* If memory runs out, the process must not be the one to die. */
    error_destroy(process_offer_to_oom_killer(getpid()));
    struct error *error = make_plan(attachment);
    return error ? refusal(attachment, error) : NULL;
}

static struct error *start_probes(struct attachment *attachment, const struct tracee *tracee)
{
    const struct injection *injection = &attachment->plan.injection;
    EACH_PROBE (probe, &attachment->plan) {
        probe->attachment = attachment;
        probe->shared =
            (char *)injection->shared + (probe->shared_address - injection->journal.header.shared);
        if (probe->ops->start)
            TRY(probe->ops->start(probe, tracee));
    }
    injection->shared->yields = attachment->settings.keeps_watch ? WATCH_MARK : 0;
    take_vm_readings(attachment, &attachment->status.latest);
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
        error = start_probes(attachment, &tracee);
    attachment_note_pause(attachment, tracee_resume(&tracee));
    return error;
}

static struct error *roll_back(struct attachment *attachment)
{
    plan_deinit(&attachment->plan); /* so that the patches have no owner */
    return error_unless(clean_up(attachment, &(bool){false}), ERROR_GONE);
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
                                 ". Rolling back failed too (%s). The process is safe, "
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
    attachment->status.attached = attachment->status.interval_start = attachment->status.latest;
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->resume)
            probe->ops->resume(probe);
    cgroup_find(&attachment->own_cgroup, getpid(), "memory");
    proc_read_command(pid, attachment->settings.strings, attachment->status.command,
                      sizeof(attachment->status.command));
    proc_read_link(pid, "cwd", attachment->status.directory, sizeof(attachment->status.directory));
    survey_deinit(&attachment->plan.survey);
    if (attachment->settings.keeps_watch)
        image_forget_code(&attachment->plan.ruby.image);
    add_moment(attachment, true);
    return NULL;
}

void attachment_destroy(struct attachment *attachment)
{
    if (!attachment)
        return;
    error_destroy(attachment->read_error);
    vec_deinit(&attachment->timeline);
    plan_deinit(&attachment->plan);
    process_close(&attachment->process);
    pthread_mutex_destroy(&attachment->lock);
    free(attachment);
}

bool attachment_is_patched(const struct attachment *attachment)
{
    return journal_is_in(&attachment->plan.injection.journal, &attachment->process.memory) &&
           !process_has_exited(&attachment->process);
}

enum profiler_request attachment_request(const struct attachment *attachment)
{
    return __atomic_load_n(&attachment->plan.injection.shared->finish, __ATOMIC_RELAXED);
}

static void hook_new_libraries(struct attachment *attachment)
{
    struct error *error =
        imports_refresh(attachment->plan.imports, &attachment->status.longest_pause);
    if (error && error->kind == ERROR_FAILED)
        attachment->settings.notify(
            "cannot hook a library that process %d has loaded, and will try again: %s",
            attachment->process.pid, error->message);
    error_destroy(error);
}

bool attachment_tick(struct attachment *attachment)
{
    if (!attachment_is_patched(attachment))
        return false;
    if (attachment->plan.imports)
        hook_new_libraries(attachment);
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->tick)
            probe->ops->tick(probe);
    attachment_lock(attachment);
    take_readings(attachment);
    bool readable = !attachment->read_error;
    attachment_unlock(attachment);
    add_moment(attachment, false);
    return readable && own_memory_lasts(attachment);
}

/* The last readings are kept apart at first, so that the stopped process never waits for the lock.
 */
struct last_readings {
    struct attachment *attachment;
    struct readings readings;
};

static void take_last_vm_readings(void *context)
{
    struct last_readings *last = context;
    take_vm_readings(last->attachment, &last->readings);
    EACH_PROBE (probe, &last->attachment->plan)
        if (probe->ops->unpatched)
            probe->ops->unpatched(probe);
}

static enum profile_ending ending_without_patches(const struct attachment *attachment)
{
    if (is_exiting(&attachment->process))
        return PROFILE_EXITED;
    return attachment_request(attachment) ? PROFILE_RESTORED : PROFILE_EXECED;
}

/* Patches that we may no longer read are still there, unless it runs another program, as it does
 * after an exec of one that is setuid. */
static struct error *check_access_remains(const struct attachment *attachment)
{
    struct error *denial = process_check_access(&attachment->process);
    if (!denial ||
        proc_status_of(attachment->process.pid).program_kilobytes == attachment->program_kilobytes)
        return denial;
    error_destroy(denial);
    return NULL;
}

static struct error *restore(struct attachment *attachment)
{
    pid_t pid = attachment->process.pid;
    struct last_readings last = {attachment, attachment->status.latest};
    struct removal removal = {.only_cookie = attachment->plan.injection.journal.header.cookie,
                              .allow_seccomp = attachment->settings.allow_seccomp,
                              .on_unpatched = take_last_vm_readings,
                              .context = &last};
    struct error *error =
        attachment_is_patched(attachment) ? removal_run(&removal, &attachment->process) : NULL;
    if (!error && !removal.found)
        error = check_access_remains(attachment);
    attachment_lock(attachment);
    attachment->status.latest = last.readings;
    attachment_unlock(attachment);
    attachment_note_pause(attachment, removal.longest_pause);
    if (error && (error->kind == ERROR_GONE || process_has_exited(&attachment->process))) {
        error_destroy(error);
        error = NULL;
        removal.found = false;
    }
    if (!error) {
        attachment->status.counted_to_the_end = removal.found;
        attachment->status.ending =
            removal.found ? PROFILE_RESTORED : ending_without_patches(attachment);
        return NULL;
    }
    attachment->status.ending = removal.unpatched ? PROFILE_LEFT_INERT : PROFILE_NOT_RESTORED;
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
    measure_at_end(attachment);
    attachment->status.latest.time = clock_now();
    struct error *error = restore(attachment);
    attachment->live = false;
    take_usage_readings(attachment);

    attachment_lock(attachment);
    drain_probes(attachment, true);
    take_probe_readings(attachment, &attachment->status.latest);
    attachment_unlock(attachment);
    add_moment(attachment, true);
    EACH_PROBE (probe, &attachment->plan)
        if (probe->ops->finish)
            error_keep_first(&error, probe->ops->finish(probe));

    size_t children = 0;
    struct child_search search = {.allow_seccomp = attachment->settings.allow_seccomp,
                                  .notify = attachment->settings.notify,
                                  .source = attachment->process.pid,
                                  .source_name = attachment->name,
                                  .injected_at = attachment->status.attached.time};
    error_keep_first(&error,
                     children_restore(&search, &attachment->plan.injection.journal, &children));
    if (children && !attachment->settings.subprocesses)
        attachment->settings.notify(
            "also restored %zu of the processes that %d forked while it was patched", children,
            attachment->process.pid);
    return error;
}
