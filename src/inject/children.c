#include "memattach/inject/children.h"
#include "memattach/base/scope.h"
#include "memattach/inject/removal.h"

#include <errno.h>
#include <string.h>

#define GENERATION_LIMIT 16

static bool descends_by_fork(const struct child_search *search, struct proc_stat stat)
{
    for (int generation = 0; generation < GENERATION_LIMIT; generation++) {
        if (!stat.forked_only || stat.started_by < search->injected_at)
            return false;
        /* An orphan that `run` has adopted may be any program's daemon, such as ssh-agent. */
        if (stat.parent == getpid())
            return !strcmp(stat.name, search->source_name);
        if (stat.parent == search->source)
            return true;
        if (!proc_read_stat(stat.parent, &stat))
            return false;
    }
    return false;
}

/* Yama denies a process's memory, but not its mappings. A change of user denies both. */
static struct error *check_unreadable(const struct child_search *search,
                                      const struct journal *journal, const struct process *process,
                                      const struct proc_stat *stat)
{
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, process->pid));
    if (maps.list.count) {
        const struct mapping *code = maps_find(&maps, journal->header.start);
        const struct mapping *ring = maps_find(&maps, journal->header.shared);
        bool has_inherited = code && is_our_mapping(code) && !(ring && is_our_mapping(ring));
        return has_inherited ? process_check_access(process) : NULL;
    }
    struct error *denial = descends_by_fork(search, *stat) ? process_check_access(process) : NULL;
    if (denial && denial->kind != ERROR_GONE)
        search->notify("forked process %d may still be patched: %s. It records nothing; "
                       "`memattach detach -p %d` restores it",
                       process->pid, denial->message, process->pid);
    error_destroy(denial);
    return NULL;
}

static struct error *restore_if_patched(const struct child_search *search,
                                        const struct journal *journal, pid_t pid, size_t *restored)
{
    AUTO(process_close) struct process process = {0};
    struct proc_stat stat;
    if (!proc_read_stat(pid, &stat) || !stat.forked_only || !stat.rss_bytes)
        return NULL;
    if (!succeeded(process_open(&process, pid)))
        return NULL;
    errno = 0;
    if (!journal_is_in(journal, &process.memory))
        return (errno == EPERM || errno == EACCES) && pid != search->source
                   ? check_unreadable(search, journal, &process, &stat)
                   : NULL;
    if (journal_owner(journal, &process.memory))
        return NULL;

    struct removal removal = {.only_cookie = journal->header.cookie,
                              .allow_seccomp = search->allow_seccomp};
    TRY(removal_run(&removal, &process));
    *restored += removal.found;
    return NULL;
}

static void note_failure(const struct child_search *search, pid_t pid, struct error *error,
                         struct error **first)
{
    error = error_unless(error, ERROR_GONE);
    if (!error)
        return;
    error = error_suffix(error_prefix(error, "cannot restore forked process %d: ", pid),
                         ". It records nothing; `memattach detach -p %d` restores it", pid);
    if (*first)
        search->notify("%s", error->message);
    error_keep_first(first, error);
}

struct error *children_restore(const struct child_search *search, const struct journal *journal,
                               size_t *restored)
{
    /* A child may fork, and even exit, before its turn comes, so look until no PID is new. */
    AUTO(vec_deinit) struct id_list pids = {0};
    AUTO(intern_deinit) struct intern_table seen = {0};
    struct error *error = NULL;
    size_t known = SIZE_MAX;
    for (int look = 0; look < GENERATION_LIMIT && known != seen.entries.count; look++) {
        known = seen.entries.count;
        error_keep_first(&error, proc_list_processes(&pids));
        VEC_EACH (pid, &pids) {
            uint32_t id = 0;
            error_keep_first(&error, intern(&seen, pid, sizeof(*pid), &id));
            if (id >= known)
                note_failure(search, *pid, restore_if_patched(search, journal, *pid, restored),
                             &error);
        }
    }
    return error;
}
