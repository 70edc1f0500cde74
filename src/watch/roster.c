/* Finds the processes to watch: those that were named, their descendants, or every Ruby. */
#include "memattach/base/clock.h"
#include "state.h"

#define LEAST_SCAN_SECONDS 0.25
#define SCAN_TIME_DIVISOR 1000 /* listing processes takes one part in this many of the time */
/* An attach is wasted on a process that is gone at once, as most on a machine are. */
#define LEAST_AGE 0.2
#define LEAST_AGE_OF_ANY 1.0
/* A process that is not Ruby may call exec at any time, but mostly does so early. */
#define LOOKS_PER_AGE 8
#define LONGEST_LOOK_SECONDS 60
#define MOST_ANCESTORS 64

static bool is_named(const struct watch *watch, pid_t pid)
{
    for (size_t i = 0; i < watch->options.pid_count; i++)
        if (watch->options.pids[i] == pid)
            return true;
    return false;
}

/* The command of --exec may be a Ruby too. */
static bool is_ours(const struct watch *watch, const struct relative *relative)
{
    for (int depth = 0; relative && depth < MOST_ANCESTORS; depth++) {
        if (relative->pid == getpid())
            return true;
        relative = family_find(&watch->family, relative->parent);
    }
    return false;
}

static bool is_wanted(const struct watch *watch, const struct relative *relative)
{
    return relative->relation == RELATION_PENDING &&
           (watch->options.settings.subprocesses || is_named(watch, relative->pid));
}

/* A traced process may be the copy that a snapshot has forked, which is soon killed. */
static void consider(struct watch *watch, struct relative *relative)
{
    AUTO(process_close) struct process process = {0};
    struct proc_stat stat;
    if (!proc_read_stat(relative->pid, &stat))
        return;
    if (stat.dying)
        relative->relation = RELATION_HANDLED;
    double age = MAX(watch->now - stat.started_by, 0);
    relative->due_at = watch->now + MIN(age / LOOKS_PER_AGE, LONGEST_LOOK_SECONDS);
    if ((watch->has_started && age < (watch->options.all ? LEAST_AGE_OF_ANY : LEAST_AGE)) ||
        stat.dying || !stat.rss_bytes || !succeeded(process_open(&process, relative->pid)) ||
        !session_sees_new_ruby(watch->session, &process))
        return;
    if (proc_status_of(relative->pid).tracer) {
        relative->due_at = MIN(relative->due_at, watch->now + 1);
        return;
    }
    relative->relation = RELATION_HANDLED;
    notify_error(&watch->options.settings, watch_add(watch, &process));
}

static void consider_all(struct watch *watch)
{
    VEC_EACH (relative, &watch->family) {
        if (relative->relation == RELATION_NONE &&
            (watch->options.all ? !is_ours(watch, relative)
                                : watch->options.settings.subprocesses && relative->is_new_fork &&
                                      session_has_forked(watch->session, relative->pid)))
            relative->relation = RELATION_PENDING;
        relative->is_new_fork = false;
        if (is_wanted(watch, relative) && watch->now >= relative->due_at)
            consider(watch, relative);
    }
}

bool roster_expects_more(const struct watch *watch)
{
    VEC_EACH (relative, &watch->family)
        if (is_wanted(watch, relative))
            return true;
    return watch->options.all;
}

void roster_scan(struct watch *watch)
{
    if (watch->is_ending || (!watch->options.settings.subprocesses && !roster_expects_more(watch)))
        return;
    double start = clock_now();
    struct error *error = family_update(&watch->family, &(struct id_list){0});
    double rest = error ? LONGEST_LOOK_SECONDS : MIN((clock_now() - start) * SCAN_TIME_DIVISOR, 2);
    watch->scan_due_at = start + MAX(rest, LEAST_SCAN_SECONDS);
    notify_error(&watch->options.settings, error);
    consider_all(watch);
}

void roster_reconsider(struct watch *watch, pid_t pid)
{
    struct relative *relative = family_find(&watch->family, pid);
    if (!relative)
        return;
    *relative = (struct relative){.pid = pid,
                                  .parent = relative->parent,
                                  .relation = RELATION_PENDING,
                                  .due_at = watch->now + LEAST_AGE};
}

/* With its descendants, a process that is not Ruby may be a supervisor, or a script that has yet to
 * start one. */
static struct error *start_with(struct watch *watch, pid_t pid)
{
    AUTO(process_close) struct process process = {0};
    struct relative *relative = family_find(&watch->family, pid);
    TRY(process_open(&process, pid));
    if (!relative || process_has_exited(&process))
        return process_exited_error(pid);
    if (!session_is_not_ruby(&process))
        return watch_add(watch, &process);
    if (!watch->options.settings.subprocesses)
        return error_new("process %d is not Ruby. Add --subprocesses to watch its descendants; "
                         "`memattach list` shows the visible Ruby processes",
                         pid);
    relative->relation = RELATION_PENDING;
    return NULL;
}

static void mention_workers(struct watch *watch)
{
    size_t workers = 0;
    VEC_EACH (relative, &watch->family) {
        struct proc_stat stat;
        workers += relative->relation == RELATION_PENDING && is_named(watch, relative->parent) &&
                   proc_read_stat(relative->pid, &stat) && stat.forked_only && stat.rss_bytes;
    }
    if (workers)
        NOTIFY(watch,
               "forked workers are not watched (%zu now); add --subprocesses to include them",
               workers);
}

static void announce(struct watch *watch)
{
    size_t attached = 0;
    VEC_EACH (watched, &watch->processes)
        attached += (*watched)->sampling.attachment != NULL;
    if (attached == 1 && watch->processes.count == 1)
        NOTIFY(watch, "attached to process %d (Ruby %s)", watch->processes.items[0]->status.pid,
               watch->processes.items[0]->status.ruby_version);
    else if (attached || watch->options.settings.subprocesses)
        NOTIFY(watch, "attached to %zu process%s%s", attached, attached == 1 ? "" : "es",
               watch->options.settings.subprocesses ? " so far" : "");
}

struct error *roster_start(struct watch *watch)
{
    const struct watch_options *options = &watch->options;
    struct error *refusal = NULL;
    TRY(family_update(&watch->family, &(struct id_list){.items = (int *)options->pids,
                                                        .count = options->pid_count}));
    for (size_t i = 0; i < options->pid_count; i++) {
        struct error *error = start_with(watch, options->pids[i]);
        if (error) {
            notify_error(&options->settings, refusal);
            refusal = error;
        }
    }
    consider_all(watch);
    if (refusal && !watch->processes.count && !roster_expects_more(watch))
        return refusal;
    notify_error(&options->settings, refusal);
    if (!options->settings.subprocesses)
        mention_workers(watch);
    announce(watch);
    return NULL;
}
