#include "own_memory.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <unistd.h>

/* For the report, which needs more as the counts grow. */
#define LEAST_RESERVE (UINT64_C(8) << 20)
#define RESERVE_SHARE 4
#define FASTEST_BYTES_A_SECOND 1e9
#define LONGEST_WAIT 1.0

void own_memory_start(struct attachment *attachment)
{
    headroom_gauge_init(&attachment->own_headroom, getpid());
}

bool own_memory_lasts(struct attachment *attachment)
{
    struct headroom headroom = {.bytes = UINT64_MAX};
    if (clock_now() < attachment->headroom_due_at)
        return true;
    struct error *error = headroom_measure(&attachment->own_headroom, &headroom);
    uint64_t reserve = LEAST_RESERVE + process_footprint(getpid()).private_bytes / RESERVE_SHARE;
    attachment->ran_out_of_headroom = !error && headroom.bytes < reserve;
    error_destroy(error);
    if (attachment->ran_out_of_headroom)
        attachment->settings.notify("ending the profile of process %d, as memory is running out",
                                    attachment->process.pid);
    else
        attachment->headroom_due_at =
            clock_now() +
            MIN((double)(headroom.bytes - reserve) / FASTEST_BYTES_A_SECOND, LONGEST_WAIT);
    return !attachment->ran_out_of_headroom;
}

struct error *own_memory_warn(const struct attachment *attachment, struct profile *profile)
{
    if (!attachment->ran_out_of_headroom)
        return NULL;
    return profile_warn(profile, "cut_short",
                        "Recording ended early, because memory was running out where memattach "
                        "runs. Raise the limit, run memattach on the host or in another container, "
                        "or use --sample.");
}
