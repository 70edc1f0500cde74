#include "memattach/cli/interruption.h"
#include "memattach/base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

static volatile sig_atomic_t interrupted, output_fd = -1;

/* Redirecting the output to /dev/null also ends a write to a stalled pipe. */
static void interrupt(int signal)
{
    int saved = errno;
    interrupted = signal;
    if (output_fd >= 0)
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), output_fd);
    errno = saved;
}

bool is_interrupted(void)
{
    return interrupted;
}

bool is_not_interrupted(void *unused)
{
    (void)unused;
    return !interrupted;
}

void interruption_watch_output(int fd)
{
    output_fd = fd;
}

void interruption_catch(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        sigaction(signals[i], &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART},
                  &before);
        if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN) /* as under nohup */
            sigaction(SIGHUP, &before, NULL);
    }
}
