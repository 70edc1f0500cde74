/* A process's memory limit: nearing it, and being killed at it. */
#include "memattach/analysis/past.h"
#include "memattach/os/proc/ending.h"
#include "state.h"

#include <signal.h>
#include <sys/wait.h>

#define READ_SECONDS 2.0
#define READ_DIVISOR 100  /* a rise of one part in this many of the limit is read at once */
#define RELIEF_SHARE 0.95 /* of the limit; below that, passing it is news again */
#define OOM_SECONDS 5.0   /* between the kernel's count of a kill, and our seeing the end */

static void read_machine(struct watch *watch)
{
    uint64_t kills = watch->machine_oom_kills;
    watch->machine_read_at = watch->now;
    if (oom_kills_on_machine(&watch->machine_oom_kills) && watch->machine_oom_kills > kills)
        watch->machine_oom_kill_at = watch->now;
}

static void read_oom_kills(struct watch *watch, struct watched *watched)
{
    uint64_t kills = watched->oom_kills;
    bool knew = watched->knows_oom_kills;
    watched->knows_oom_kills = oom_kills_in_cgroup(&watched->cgroup, &watched->oom_kills);
    if (knew && watched->oom_kills > kills)
        watched->oom_kill_at = watch->now;
}

void limits_read(struct watch *watch, struct watched *watched, bool forced)
{
    struct watched_status *status = &watched->status;
    bool has_risen =
        status->cgroup_limit_bytes &&
        status->rss_bytes > watched->cgroup_read_rss + status->cgroup_limit_bytes / READ_DIVISOR;
    if (!forced && !has_risen && watch->now - watched->cgroup_read_at < READ_SECONDS)
        return;
    struct cgroup_usage usage = cgroup_usage_of(&watched->cgroup);
    status->cgroup_limit_bytes = usage.limit_bytes;
    status->cgroup_used_bytes = usage.used_bytes;
    watched->cgroup_id = usage.id;
    watched->cgroup_read_at = watch->now;
    watched->cgroup_read_rss = status->rss_bytes;
    read_oom_kills(watch, watched);
    if (watch->now - watch->machine_read_at >= READ_SECONDS)
        read_machine(watch);
}

/* A recent rise counts for far more than size does. */
static uint64_t blame_of(const struct watch *watch, const struct watched *watched)
{
    uint64_t rss = watched->status.rss_bytes;
    uint64_t floor =
        past_start_of_rise(&watched->past, watch->now - JUMP_SECONDS, rss).least_rss_bytes;
    return EXCESS(rss, floor) + rss / 32;
}

static bool shares_limit(const struct watched *watched, const struct watched *other)
{
    return other->status.cgroup_limit_bytes && other->cgroup_id == watched->cgroup_id;
}

static bool is_to_blame(const struct watch *watch, const struct watched *watched)
{
    uint64_t blame = blame_of(watch, watched);
    VEC_EACH (other, &watch->processes)
        if (shares_limit(watched, *other) &&
            ((*other)->is_over_limit || blame_of(watch, *other) > blame))
            return false;
    return true;
}

bool limits_newly_passed(struct watch *watch, struct watched *watched, uint64_t peak)
{
    struct watch_limit chosen = watch->options.limit;
    const struct watched_status *status = &watched->status;
    double used = (double)(chosen.rss_bytes ? peak : status->cgroup_used_bytes);
    double limit = chosen.rss_bytes ? (double)chosen.rss_bytes
                                    : (double)status->cgroup_limit_bytes * chosen.cgroup_share;
    if (limit <= 0 || used < limit * RELIEF_SHARE)
        watched->is_over_limit = false;
    if (limit <= 0 || used < limit || watched->is_over_limit)
        return false;
    watched->is_over_limit = chosen.rss_bytes || is_to_blame(watch, watched);
    return watched->is_over_limit;
}

/* SIGTERM, SIGINT and their like are how a process is stopped in the ordinary way. */
static bool is_violent(int signal)
{
    return signal == SIGKILL || signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT ||
           signal == SIGILL;
}

int limits_killing_signal(struct watch *watch, struct watched *watched, bool *out_of_memory)
{
    int status = 0;
    bool is_known = process_exit_status(&watched->process, &status);
    read_oom_kills(watch, watched);
    read_machine(watch);
    /* A container's cgroup may be removed as soon as it is empty. */
    double kill_at = watched->knows_oom_kills
                         ? watched->oom_kill_at
                         : MAX(watched->oom_kill_at, watch->machine_oom_kill_at);
    bool saw_oom_kill = kill_at > 0 && watch->now - kill_at < OOM_SECONDS;
    int signal = is_known ? (WIFSIGNALED(status) ? WTERMSIG(status) : 0) : saw_oom_kill * SIGKILL;
    *out_of_memory = signal == SIGKILL && saw_oom_kill;
    return is_violent(signal) ? signal : 0;
}
