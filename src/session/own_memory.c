/* Ends a profile before memattach's own growth can use up a limit that the process may share. */
#include "attachment_state.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <unistd.h>

/* Memory is kept in reserve for the report, which needs more as the counts grow. */
#define LEAST_RESERVE (UINT64_C(8) << 20)
#define RESERVE_SHARE 4
#define FASTEST_BYTES_PER_SECOND 1e9
#define LONGEST_WAIT 1.0

bool own_memory_lasts(struct attachment *attachment)
{
    struct headroom headroom = {.bytes = UINT64_MAX};
    if (clock_now() < attachment->headroom_due_at)
        return true;
    bool is_known = succeeded(headroom_measure(&attachment->own_cgroup, &headroom));
    uint64_t reserve = LEAST_RESERVE + process_footprint(getpid()).private_bytes / RESERVE_SHARE;
    attachment->ran_out_of_headroom = is_known && headroom.bytes < reserve;
    if (attachment->ran_out_of_headroom)
        attachment->settings.notify(
            "ending the profile of process %d, because memory is running out",
            attachment->process.pid);
    else
        attachment->headroom_due_at =
            clock_now() +
            MIN((double)(headroom.bytes - reserve) / FASTEST_BYTES_PER_SECOND, LONGEST_WAIT);
    return !attachment->ran_out_of_headroom;
}
