#include "memattach/cli/run_loop.h"
#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/report/layout.h"
#include "memattach/target/forced_gc.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>

#define TICK_SECONDS 0.05

static bool is_ignored(int signal)
{
    struct sigaction action;
    return !sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN;
}

struct error *watch_init(struct watch *watch, const struct options *options, const int *signals)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGQUIT);
    static const int also_fatal[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(also_fatal); i++)
        if (!is_ignored(also_fatal[i])) /* as SIGHUP is under nohup */
            sigaddset(&caught, also_fatal[i]);
    for (; *signals; signals++)
        sigaddset(&caught, *signals);
    sigprocmask(SIG_BLOCK, &caught, &watch->original_mask);

    watch->options = options;
    watch->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (watch->signals < 0)
        return error_system("cannot wait for signals");
    struct settings settings = targets_settings(options);
    return session_create(&watch->session, &settings);
}

void watch_deinit(struct watch *watch)
{
    progress_end(&watch->progress);
    session_release(&watch->session);
    if (watch->options)
        close(watch->signals);
}

struct error *watch_attach(struct watch *watch, const int *pids, size_t count)
{
    PROGRESS(progress, "preparing to attach");
    return session_attach(watch->session, pids, count);
}

void watch_start_clock(struct watch *watch)
{
    if (!watch->options->command->runs_program) /* whose standard error is its own */
        progress_begin(&watch->progress, watch->options->trace ? "tracing" : "profiling");
    watch->started = clock_now();
    watch->next_tick = watch->started + TICK_SECONDS;
    watch->next_interval = watch->started + watch->options->interval;
    watch->active = true;
}

struct signalfd_siginfo watch_wait(struct watch *watch, int fd)
{
    const struct options *options = watch->options;
    double now = clock_now(),
           until = watch->next_tick > now ? watch->next_tick : now + TICK_SECONDS;
    if (options->duration > 0 && watch->started + options->duration > now)
        until = MIN(until, watch->started + options->duration);
    struct pollfd sources[] = {{watch->signals, POLLIN, 0}, {fd, POLLIN, 0}};
    ppoll(sources, COUNT_OF(sources), &(struct timespec){.tv_nsec = (long)((until - now) * 1e9)},
          NULL);

    notice_flush(false);
    struct signalfd_siginfo signal;
    if (read(watch->signals, &signal, sizeof(signal)) != sizeof(signal))
        signal = (struct signalfd_siginfo){0};
    return signal;
}

static void collect_if_allowed(struct watch *watch)
{
    PROGRESS(progress, "waiting for a major GC");
    if (watch->options->gc)
        notice_error(session_force_gc(watch->session));
}

/* Leaves `profile` null for an interval that has passed with no Ruby in it. */
static struct error *take_profile(struct watch *watch, bool end_interval, struct profile **profile)
{
    struct error *error = session_profile(watch->session, end_interval, profile);
    if (!error || error->kind != ERROR_GONE || watch->options->interval == 0)
        return error;
    error_destroy(error);
    return NULL;
}

/* A full disk or a missing folder may be put right, but not a closed pipe or terminal. */
static bool is_output_gone(const struct options *options, const struct error *error)
{
    int code = error->system_code;
    return !output_is_a_file(options) && (code == EPIPE || code == EIO || code == EBADF);
}

static struct error *write_interval(struct watch *watch)
{
    AUTO(profile_release) struct profile *profile = NULL;
    PROGRESS(progress, "making the report");
    TRY(take_profile(watch, true, &profile));
    struct error *error = profile ? output_profile(watch->options, profile) : NULL;
    if (!error || is_output_gone(watch->options, error))
        return error;
    watch->lost_intervals++;
    notice_error(error_suffix(error, ". This interval is lost, and profiling goes on"));
    return NULL;
}

static struct error *write_last_profile(struct watch *watch)
{
    AUTO(profile_release) struct profile *profile = NULL;
    PROGRESS(progress, "making the report");
    TRY(take_profile(watch, false, &profile));
    if (profile)
        TRY(output_profile(watch->options, profile));
    if (!watch->lost_intervals)
        return NULL;
    return error_new("%zu interval%s could not be written", watch->lost_intervals,
                     watch->lost_intervals == 1 ? "" : "s");
}

static void tell_progress(struct watch *watch)
{
    uint64_t objects = 0;
    if (watch->options->trace) { /* its objects are counted elsewhere */
        progress_update(&watch->progress, watch->options->duration, "%s", "");
        return;
    }
    for (size_t i = 0; i < session_count(watch->session); i++) {
        const struct attachment *attachment = session_attachment(watch->session, i);
        objects += attachment->latest.facts.allocations * attachment->settings.sample_rate;
    }
    progress_update(&watch->progress, watch->options->duration, "%s%s objects",
                    watch->options->sample_rate > 1 ? "~" : "", figure_count(objects).text);
}

struct error *watch_advance(struct watch *watch, bool *over)
{
    const struct options *options = watch->options;
    double now = clock_now();
    *over = (options->duration > 0 && now >= watch->started + options->duration) ||
            session_is_asked_to_finish(watch->session);
    if (*over || now < watch->next_tick)
        return NULL;
    watch->next_tick = now + TICK_SECONDS;
    watch->active = session_tick(watch->session);
    if (watch->active)
        tell_progress(watch);

    /* The last interval is written at the end, and should not be a sliver. */
    bool is_last = options->duration > 0 &&
                   watch->next_interval > watch->started + options->duration - TICK_SECONDS;
    if (options->interval == 0 || now < watch->next_interval || is_last || !watch->active)
        return NULL;
    while (watch->next_interval <= now)
        watch->next_interval += options->interval;
    collect_if_allowed(watch);
    TRY(write_interval(watch));
    malloc_trim(0); /* or our RSS would stay that of the largest interval */
    return NULL;
}

struct error *watch_restore(struct watch *watch)
{
    progress_end(&watch->progress);
    collect_if_allowed(watch);
    PROGRESS(progress, "restoring");
    return session_finish(watch->session);
}

struct error *watch_conclude(struct watch *watch)
{
    return watch_report(watch, watch_restore(watch));
}

struct error *watch_report(struct watch *watch, struct error *unrestored)
{
    return watch_outcome(write_last_profile(watch), unrestored);
}

struct error *watch_outcome(struct error *unwritten, struct error *unrestored)
{
    if (!unrestored)
        return error_suffix(unwritten, ". Nothing of memattach's is left in the target");
    notice_error(unwritten);
    return unrestored;
}
