#include "memattach/cli/run_loop.h"
#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/report/figure.h"
#include "memattach/target/forced_gc.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>

#define TICK_SECONDS 0.05
#define TRIM_BYTES (1 << 20)

static bool is_ignored(int signal)
{
    struct sigaction action;
    return !sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN;
}

struct error *run_loop_init(struct run_loop *loop, const struct options *options,
                            const int *signals)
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
    sigprocmask(SIG_BLOCK, &caught, &loop->original_mask);

    loop->options = options;
    loop->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (loop->signals < 0)
        return error_system("cannot wait for signals");
    struct settings settings = targets_settings(options);
    return session_create(&loop->session, &settings);
}

void run_loop_deinit(struct run_loop *loop)
{
    progress_end(&loop->progress);
    session_release(&loop->session);
    if (loop->options)
        close(loop->signals);
}

struct error *run_loop_start(struct run_loop *loop, const char *how_to_end)
{
    const struct pid_list *pids = &loop->options->pids;
    TRY_SLOW("preparing to attach", session_attach(loop->session, pids->items, pids->count));
    const struct attachment *first = session_attachment(loop->session, 0);
    const char *hint = loop->options->duration > 0 ? "" : how_to_end, *gap = *hint ? "; " : "";
    if (session_count(loop->session) == 1)
        notice("attached to process %d (Ruby %s)%s%s", attachment_process(first)->pid,
               attachment_vm(first)->ruby->version, gap, hint);
    else
        notice("attached to %zu processes%s%s", session_count(loop->session), gap, hint);
    run_loop_start_clock(loop);
    return NULL;
}

void run_loop_start_clock(struct run_loop *loop)
{
    if (!loop->options->command->runs_program) /* a program needs standard error for itself */
        progress_begin(&loop->progress, loop->options->trace ? "tracing" : "profiling");
    loop->started = clock_now();
    loop->next_tick = loop->started + TICK_SECONDS;
    loop->next_interval = loop->started + loop->options->interval;
    loop->has_targets = true;
}

struct signalfd_siginfo run_loop_wait(struct run_loop *loop, int fd)
{
    const struct options *options = loop->options;
    double now = clock_now(), until = loop->next_tick > now ? loop->next_tick : now + TICK_SECONDS;
    if (options->duration > 0 && loop->started + options->duration > now)
        until = MIN(until, loop->started + options->duration);
    struct pollfd sources[] = {{loop->signals, POLLIN, 0}, {fd, POLLIN, 0}};
    ppoll(sources, COUNT_OF(sources), &(struct timespec){.tv_nsec = (long)((until - now) * 1e9)},
          NULL);

    notice_flush(false);
    struct signalfd_siginfo signal;
    if (read(loop->signals, &signal, sizeof(signal)) != sizeof(signal))
        signal = (struct signalfd_siginfo){0};
    return signal;
}

static void force_gc_if_asked(struct run_loop *loop)
{
    PROGRESS(progress, "waiting for a major GC");
    if (loop->options->gc)
        notice_error(session_force_gc(loop->session));
}

/* Leaves `profile` null for an interval that has passed with no Ruby in it. */
static struct error *take_profile(struct run_loop *loop, bool end_interval,
                                  struct profile **profile)
{
    struct error *error = session_profile(loop->session, end_interval, profile);
    return loop->options->interval > 0 ? error_unless(error, ERROR_GONE) : error;
}

/* A full disk or a missing folder may be fixed while we run, but not a closed pipe or terminal. */
static bool is_output_gone(const struct options *options, const struct error *error)
{
    int code = error->system_code;
    return !output_is_a_file(options) && (code == EPIPE || code == EIO || code == EBADF);
}

static struct error *write_interval(struct run_loop *loop)
{
    AUTO(profile_release) struct profile *profile = NULL;
    PROGRESS(progress, "making the report");
    TRY(take_profile(loop, true, &profile));
    struct error *error = profile ? output_profile(loop->options, profile) : NULL;
    if (!error || is_output_gone(loop->options, error))
        return error;
    loop->lost_intervals++;
    notice_error(error_suffix(error, ". This interval is lost, and profiling continues"));
    return NULL;
}

static struct error *write_last_profile(struct run_loop *loop)
{
    AUTO(profile_release) struct profile *profile = NULL;
    PROGRESS(progress, "making the report");
    TRY(take_profile(loop, false, &profile));
    if (profile)
        TRY(output_profile(loop->options, profile));
    if (!loop->lost_intervals)
        return NULL;
    return error_new("%zu interval%s could not be written", loop->lost_intervals,
                     plural(loop->lost_intervals));
}

static void show_progress(struct run_loop *loop)
{
    const struct options *options = loop->options;
    double expected =
        loop->in_overtime ? MAX(options->duration, clock_now() - loop->started) : options->duration;
    uint64_t objects = 0;
    if (options->trace) { /* a trace counts its objects elsewhere */
        progress_update(&loop->progress, expected, "%s", "");
        return;
    }
    for (size_t i = 0; i < session_count(loop->session); i++) {
        const struct attachment *attachment = session_attachment(loop->session, i);
        objects += attachment_status(attachment)->latest.allocated;
    }
    progress_update(&loop->progress, expected, "%s%s objects", options->sample_rate > 1 ? "~" : "",
                    figure_count(objects).text);
}

struct error *run_loop_advance(struct run_loop *loop)
{
    const struct options *options = loop->options;
    double now = clock_now();
    bool is_time_up = options->duration > 0 && now >= loop->started + options->duration;
    loop->is_ending |=
        (is_time_up && !loop->in_overtime) || session_is_asked_to_finish(loop->session);
    if (loop->is_ending || now < loop->next_tick)
        return NULL;
    loop->next_tick = now + TICK_SECONDS;
    loop->has_targets = session_tick(loop->session);
    if (loop->has_targets)
        show_progress(loop);

    /* The last interval is written at the end, and should not be tiny. */
    bool is_last = options->duration > 0 &&
                   loop->next_interval > loop->started + options->duration - TICK_SECONDS;
    if (options->interval == 0 || now < loop->next_interval || is_last || !loop->has_targets)
        return NULL;
    while (loop->next_interval <= now)
        loop->next_interval += options->interval;
    force_gc_if_asked(loop);
    TRY(write_interval(loop));
    /* Without these, our RSS would stay that of the largest interval. malloc_trim() leaves the top
     * of the drain thread's arena to free(), whose threshold would rise with each large block. */
    mallopt(M_TRIM_THRESHOLD, TRIM_BYTES);
    malloc_trim(0);
    return NULL;
}

struct error *run_loop_step(struct run_loop *loop)
{
    uint32_t signal = run_loop_wait(loop, -1).ssi_signo;
    if (signal == SIGTSTP) /* put off until here, where no target is stopped */
        (void)raise(SIGSTOP);
    else if (signal)
        loop->is_ending = true;
    return run_loop_advance(loop);
}

struct error *run_loop_restore(struct run_loop *loop)
{
    progress_end(&loop->progress);
    force_gc_if_asked(loop);
    PROGRESS(progress, "restoring");
    return session_finish(loop->session);
}

struct error *run_loop_report(struct run_loop *loop, struct error *unrestored)
{
    return run_loop_outcome(write_last_profile(loop), unrestored);
}

struct error *run_loop_outcome(struct error *unwritten, struct error *unrestored)
{
    if (!unrestored)
        return error_suffix(unwritten, ". No patch remains in the target process");
    notice_error(unwritten);
    return unrestored;
}
