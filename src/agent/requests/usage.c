/* The only system calls that an agent makes in a live process. */
#include "agent.h"

#include <asm/unistd.h>
#include <linux/resource.h>

#define CLOCK_THREAD_CPUTIME 3

static bool ask_kernel(long number, long what, void *answer)
{
    return raw_system_call(number, (uint64_t)what, (uintptr_t)answer, 0, 0, 0) == 0;
}

static uint64_t microseconds(long seconds, long rest)
{
    return (uint64_t)(seconds * 1000000 + rest);
}

bool read_usage(struct thread_usage *usage)
{
    uint64_t time[2] = {0, 0};
    struct rusage used = {0};
    if (!requests_config.may_read_clock ||
        !ask_kernel(__NR_clock_gettime, CLOCK_THREAD_CPUTIME, time) ||
        (requests_config.may_read_usage && !ask_kernel(__NR_getrusage, RUSAGE_THREAD, &used)))
        return false;
    *usage = (struct thread_usage){time[0] * 1000000000 + time[1],
                                   microseconds(used.ru_utime.tv_sec, used.ru_utime.tv_usec),
                                   microseconds(used.ru_stime.tv_sec, used.ru_stime.tv_usec),
                                   (uint64_t)used.ru_minflt,
                                   (uint64_t)used.ru_majflt,
                                   (uint64_t)used.ru_inblock,
                                   (uint64_t)used.ru_oublock,
                                   (uint64_t)used.ru_nvcsw,
                                   (uint64_t)used.ru_nivcsw};
    return true;
}
