#include "handover.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#define POLL_SECONDS 0.005
#define STOPPED_SECONDS 5
#define TIMEOUT_SECONDS 60 /* more than --gc waits */

static bool is_ring(const struct mapping *mapping)
{
    return mapping->shared && is_our_mapping(mapping);
}

static bool maps_same_ring(pid_t pid, const struct maps *target)
{
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, pid));
    VEC_EACH (mapping, &maps.list)
        if (is_ring(mapping))
            VEC_EACH (ring, &target->list)
                if (is_ring(ring) && ring->inode == mapping->inode)
                    return true;
    return false;
}

/* `owner` is a PID in the profiler's own namespace, so the ring tells which process is meant.
 * Leaves `profiler` zeroed if it is not visible. */
static struct error *open_profiler(struct process *profiler, int owner, const struct survey *survey,
                                   pid_t target)
{
    AUTO(vec_deinit) struct id_list pids = {0};
    TRY(proc_list_processes(&pids));
    VEC_EACH (pid, &pids) {
        if (proc_status_of(*pid).inner_id == owner && *pid != target &&
            maps_same_ring(*pid, &survey->maps)) {
            error_destroy(process_open(profiler, *pid));
            break;
        }
    }
    return NULL;
}

/* The target loses its ring, and with it the owner's mark, before the last steps of a removal. The
 * profiler keeps its own mapping until the target and its forked children are restored. */
static bool maps_any_ring(const struct process *profiler)
{
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, profiler->pid));
    VEC_EACH (mapping, &maps.list)
        if (is_ring(mapping))
            return !process_has_exited(profiler);
    return false;
}

/* A watch goes on with its other processes. */
static bool is_at_work(const struct process *profiler, bool is_watch, const struct survey *survey,
                       const struct process *process)
{
    if (!profiler->pid)
        return survey_owner(survey, process);
    return is_watch ? maps_same_ring(profiler->pid, &survey->maps) : maps_any_ring(profiler);
}

/* A profiler wakes many times a second, unless a signal, a debugger or a freezer has stopped it.
 * One that is starved of CPU is still runnable. */
static bool is_active(const struct process *profiler, double *cpu_seconds)
{
    double before = *cpu_seconds;
    *cpu_seconds = process_cpu_seconds(profiler);
    return *cpu_seconds > before || proc_status_of(profiler->pid).state == 'R';
}

static struct error *not_finished(int owner, bool visible)
{
    if (visible)
        return error_new("the memattach with PID %d is running, but has not finished in %d s. Its "
                         "output may be blocked. Unblock or kill it, and run `detach` again",
                         owner, TIMEOUT_SECONDS);
    return error_new(
        "the memattach with PID %d has not finished in %d s, and `detach` cannot see from here "
        "whether it is stopped. Run `detach` as root, or outside this container",
        owner, TIMEOUT_SECONDS);
}

struct error *handover_request(const struct survey *survey, const struct process *process,
                               const struct settings *settings, enum profiler_request request,
                               bool *stopped)
{
    AUTO(process_close) struct process profiler = {0};
    int owner = survey_owner(survey, process);
    *stopped = false;
    if (!owner)
        return NULL;
    TRY(open_profiler(&profiler, owner, survey, process->pid));
    bool is_watch = survey_owner_yields(survey, process);
    survey_ask(survey, process, request);

    double start = clock_now(), last_active = start, cpu_seconds = 0;
    for (bool told = false; is_at_work(&profiler, is_watch, survey, process);
         clock_sleep(POLL_SECONDS)) {
        double now = clock_now();
        if (!profiler.pid || is_active(&profiler, &cpu_seconds))
            last_active = clock_now();
        if (now > last_active + STOPPED_SECONDS) {
            *stopped = survey_owner(survey, process);
            break;
        }
        if (now > start + TIMEOUT_SECONDS)
            return survey_owner(survey, process) ? not_finished(owner, profiler.pid) : NULL;
        if (!told && last_active > start + STOPPED_SECONDS) {
            settings->notify("waiting for the memattach with PID %d to finish", owner);
            told = true;
        }
    }
    return NULL;
}
