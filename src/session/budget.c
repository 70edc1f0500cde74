#include "memattach/session/budget.h"
#include "memattach/base/scope.h"
#include "memattach/os/proc/headroom.h"

#include <unistd.h>

#define MEGABYTE 1e6
#define OWN_LEAST_BYTES (UINT64_C(20) << 20)   /* to plan, count a little and write a report */
#define TARGET_LEAST_BYTES (UINT64_C(4) << 20) /* for the agent's caches and the patched pages */
#define ASSUMED_HEADROOM (UINT64_C(64) << 20)  /* under a limit that cannot be seen */
#define SPARE_MAPPINGS 64
#define SPARE_TASKS 2
/* The buffers get one part in this many of the headroom; fewer if each worker takes its own. */
#define PARTS 8
#define PARTS_WITH_SUBPROCESSES 64

static struct error *measure(pid_t pid, struct headroom *headroom)
{
    struct cgroup cgroup;
    cgroup_find(&cgroup, pid, "memory");
    TRY(headroom_measure(&cgroup, headroom));
    if (headroom->limit_unknown && headroom->bytes > ASSUMED_HEADROOM)
        *headroom = (struct headroom){.bytes = ASSUMED_HEADROOM,
                                      .limited_by = "a cgroup that memattach cannot see"};
    return NULL;
}

struct error *budget_check_own_headroom(void)
{
    struct headroom own;
    TRY(measure(getpid(), &own));
    if (own.bytes >= OWN_LEAST_BYTES)
        return NULL;
    return error_new("memattach needs %.0f MB of memory, and %s has only %.0f MB to spare. %s",
                     OWN_LEAST_BYTES / MEGABYTE, own.in_cgroup ? "its own cgroup" : "the machine",
                     (double)own.bytes / MEGABYTE,
                     own.in_cgroup ? "Raise the limit, or run memattach on the host or in another "
                                     "container"
                                   : "Free some memory");
}

static void limit_buffers(struct budget *budget, uint64_t bytes, const char *reason)
{
    if (bytes < budget->buffers) {
        budget->buffers = bytes;
        budget->limited_by = reason;
    }
}

static struct error *exceeds_rlimit(const char *limit, const char *option, uint64_t needed,
                                    uint64_t spare)
{
    return error_new("memattach would map %.0f MB into it, and its %s leaves only %.0f MB to "
                     "spare. Raise that with `prlimit --pid PID --%s=BYTES`",
                     (double)needed / MEGABYTE, limit, (double)spare / MEGABYTE, option);
}

/* The process must still be able to grow back to its peak size, and keeps half of what is left. */
static struct error *fit_addresses(struct budget *budget, pid_t pid, const struct maps *maps,
                                   struct demand demand)
{
    struct address_headroom headroom = headroom_for_addresses(pid);
    if (maps->list.count + SPARE_MAPPINGS > headroom.mapping_limit)
        return error_new("it has %zu mappings of the %lu that it may have, and memattach needs "
                         "three. Raise the sysctl vm.max_map_count",
                         maps->list.count, headroom.mapping_limit);
    if (demand.private_bytes > headroom.data_bytes / 2)
        return exceeds_rlimit("RLIMIT_DATA", "data", demand.private_bytes, headroom.data_bytes / 2);

    uint64_t fixed = demand.private_bytes + demand.other_bytes;
    uint64_t least = fixed + demand.least_buffers;
    /* A peak above the limit is older than the limit, and tells nothing. */
    uint64_t spare = headroom.peak_is_above ? headroom.bytes / 2 : headroom.bytes_at_peak;
    if (least > spare)
        return exceeds_rlimit("RLIMIT_AS", "as", least, spare);
    limit_buffers(budget, headroom.peak_is_above ? 0 : MAX(spare / 2, least) - fixed,
                  "its RLIMIT_AS");
    return NULL;
}

/* memattach's own threads may count against the process's limit. */
static struct error *check_tasks(pid_t pid)
{
    struct task_gauge own, target;
    task_gauge_init(&own, getpid());
    task_gauge_init(&target, pid);
    const char *limit = task_gauge_shortage(&target, SPARE_TASKS);
    if (!limit || !task_gauge_shortage(&own, SPARE_TASKS))
        return NULL;
    return error_new(
        "with memattach attached, it would have fewer than %d threads to spare under %s. "
        "Raise that limit, or run memattach on the host",
        SPARE_TASKS, limit);
}

struct error *budget_make(struct budget *budget, pid_t pid, const struct maps *maps,
                          const struct settings *settings, struct demand demand)
{
    struct headroom target, own;
    TRY(measure(pid, &target));
    TRY(measure(getpid(), &own));
    uint64_t least = TARGET_LEAST_BYTES + demand.least_buffers;
    if (target.bytes < least)
        return error_new("a profile takes up to %.0f MB of its memory, and %s has only %.0f MB to "
                         "spare. Raise the limit for a while, or free some memory",
                         (double)least / MEGABYTE, target.limited_by,
                         (double)target.bytes / MEGABYTE);

    TRY(check_tasks(pid));
    *budget = (struct budget){.buffers = demand.most_buffers};
    TRY(fit_addresses(budget, pid, maps, demand));
    uint64_t parts = settings->subprocesses ? PARTS_WITH_SUBPROCESSES : PARTS;
    /* A limit that covers both processes would show in both figures. */
    bool has_own_limit = own.bytes / 2 > target.bytes;
    if (has_own_limit || own.bytes < target.bytes)
        limit_buffers(budget, own.bytes / parts, "memattach's own headroom");
    else
        limit_buffers(budget, target.bytes / parts, target.limited_by);

    budget->buffers = MAX(budget->buffers, demand.least_buffers);
    budget->share = (double)budget->buffers / (double)demand.most_buffers;
    uint64_t affordable = MAX(target.bytes / parts, demand.least_buffers);
    budget->affordable_share = MIN((double)affordable / (double)budget->buffers, 1);
    budget->is_prepaid = has_own_limit;
    return NULL;
}
