#include "own_memory.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <unistd.h>

/* For the report, which needs more as the counts grow. */
#define LEAST_RESERVE (UINT64_C(8) << 20)
#define RESERVE_SHARE 4
#define FASTEST_BYTES_A_SECOND 1e9
#define LONGEST_WAIT 1.0

void headroom_start(struct attachment *attachment)
{
    room_gauge_init(&attachment->own_room, getpid());
}

bool headroom_lasts(struct attachment *attachment)
{
    struct room room = {.bytes = UINT64_MAX};
    if (clock_now() < attachment->room_due_at)
        return true;
    struct error *error = room_measure(&attachment->own_room, &room);
    uint64_t reserve = LEAST_RESERVE + room_footprint(getpid()).private_bytes / RESERVE_SHARE;
    attachment->ran_out_of_room = !error && room.bytes < reserve;
    error_destroy(error);
    if (attachment->ran_out_of_room)
        attachment->settings.notify("ending the profile of process %d, as memory is running out",
                                    attachment->process.pid);
    else
        attachment->room_due_at =
            clock_now() +
            MIN((double)(room.bytes - reserve) / FASTEST_BYTES_A_SECOND, LONGEST_WAIT);
    return !attachment->ran_out_of_room;
}

struct error *headroom_warn(const struct attachment *attachment, struct profile *profile)
{
    if (!attachment->ran_out_of_room)
        return NULL;
    return profile_warn(profile, "cut_short",
                        "Recording ended early, because memory was running out where memattach "
                        "runs. Raise the limit, run memattach on the host or in another container, "
                        "or use --sample.");
}
