/* How much memory an attach may use. The target is often close to its limits already, and all that
 * is mapped into it can fill up once memattach is stopped or killed. */
#pragma once

#include "memattach/os/proc/maps.h"
#include "memattach/session/settings.h"

/* What the probes of an attach map, in all. */
struct demand {
    uint64_t private_bytes;
    uint64_t other_bytes; /* mapped besides `private_bytes` and the buffers */
    uint64_t least_buffers, most_buffers;
};

struct budget {
    uint64_t buffers;       /* bytes in all */
    double share;           /* `buffers` as a share of the most that the probes could use */
    const char *limited_by; /* what keeps `share` below 1 */
    /* memattach touches every page first, which charges it to memattach's own cgroup. Until then
     * the process may use only the share of `buffers` that it can afford. */
    bool is_prepaid;
    double affordable_share;
};

static inline uint64_t budget_scale(uint64_t amount, double share)
{
    return (uint64_t)((double)amount * share);
}

/* Comes before memattach uses much memory of its own. */
MUST_CHECK struct error *budget_check_own_headroom(void);
MUST_CHECK struct error *budget_make(struct budget *budget, pid_t pid, const struct maps *maps,
                                     const struct settings *settings, struct demand demand);
