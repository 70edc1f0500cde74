#include "memattach/target/cluster.h"
#include "memattach/base/scope.h"
#include "memattach/rss/measure.h"
#include "memattach/ruby/ruby.h"

/* A bound for a loop of parents, which reused PIDs could give. */
#define DEEPEST 256

static bool is_chosen(struct cluster_choice choice, int pid)
{
    for (size_t i = 0; i < choice.count; i++)
        if (choice.pids[i] == pid)
            return true;
    return false;
}

static bool is_descendant(struct cluster_choice choice, int pid)
{
    struct proc_stat stat;
    for (int depth = 0; depth < DEEPEST && pid > 1 && proc_read_stat(pid, &stat); depth++) {
        pid = stat.parent;
        if (is_chosen(choice, pid))
            return true;
    }
    return false;
}

static struct error *find_ruby(const struct process *process)
{
    AUTO(maps_deinit) struct maps maps = {0};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    TRY(maps_read(&maps, process->pid));
    return ruby_find(&ruby, &process->memory, &maps);
}

/* Without `needs_ruby`, a process that runs none is left out. */
static struct error *add_process(struct cluster_choice choice, int pid, bool needs_ruby,
                                 struct explanation *explanation)
{
    AUTO(process_close) struct process process = {0};
    struct explained_process measured = {.pid = pid};
    struct proc_stat stat;
    TRY(process_open(&process, pid));
    TRY(process_check_access(&process));
    struct error *error = find_ruby(&process);
    if (error && process_has_exited(&process))
        return error_replace(error, process_exited_error(pid));
    if (error)
        return needs_ruby ? error_prefix(error, "cannot measure process %d: ", pid)
                          : error_replace(error, NULL);

    proc_read_command(pid, choice.with_secrets, measured.command, sizeof(measured.command));
    if (!rss_measure(&process, RSS_MEASURE_SECONDS, &measured.memory) ||
        !proc_read_stat(pid, &stat))
        return process_exited_error(pid);
    measured.parent = stat.parent;
    memory_parts_add(&explanation->sum, &measured.memory);
    return VEC_PUSH(&explanation->processes, measured);
}

/* A snapshot's forked copy has no exit signal. A fork whose mappings are hidden is kept, so that
 * the lack of permission is reported. */
static bool may_be_worker(int pid)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct proc_stat stat;
    return proc_read_stat(pid, &stat) && stat.rss_bytes && stat.exit_signal &&
           (succeeded(maps_read(&maps, pid)) ? ruby_is_likely(&maps) : stat.forked_only);
}

static struct error *add_descendants(struct cluster_choice choice, struct explanation *explanation)
{
    AUTO(vec_deinit) struct id_list pids = {0};
    TRY(proc_list_processes(&pids));
    VEC_EACH (pid, &pids) {
        if (is_chosen(choice, *pid) || !is_descendant(choice, *pid) || !may_be_worker(*pid))
            continue;
        if (choice.with_descendants)
            TRY(error_unless(add_process(choice, *pid, false, explanation), ERROR_GONE));
        else
            explanation->workers_left_out++;
    }
    return NULL;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct memory_parts *a = &((const struct explained_process *)left)->memory,
                              *b = &((const struct explained_process *)right)->memory;
    return COMPARE(b->pss_bytes, a->pss_bytes);
}

struct error *cluster_measure(struct cluster_choice choice, struct explanation *explanation)
{
    for (size_t i = 0; i < choice.count; i++)
        TRY(add_process(choice, choice.pids[i], !choice.with_descendants, explanation));
    TRY(add_descendants(choice, explanation));
    if (!explanation->processes.count)
        return error_new("neither process %d nor any of its descendants runs Ruby. `memattach "
                         "list` shows the visible Ruby processes",
                         choice.pids[0]);
    VEC_SORT(&explanation->processes, compare_sizes);
    return NULL;
}

void explanation_deinit(struct explanation *explanation)
{
    vec_deinit(&explanation->processes);
}
