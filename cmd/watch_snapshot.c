#include "watch_snapshot.h"

#include <poll.h>

static bool has_no_signal(void *watch)
{
    return poll(&(struct pollfd){((struct watch *)watch)->signals, POLLIN, 0}, 1, 0) <= 0;
}

struct snapshot_options watch_snapshot_options(struct watch *watch)
{
    return (struct snapshot_options){.strings = watch->options->strings,
                                     .allow_seccomp = watch->options->allow_seccomp,
                                     .keep_going = has_no_signal,
                                     .context = watch};
}
