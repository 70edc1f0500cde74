/* Steady growth gets the verdict of `memattach leaks`, which needs exact counts and snapshots. That
 * runs as a child while the watch has let go of the process. So its pauses do not blind the watch
 * to other processes, and its memory is returned, or is all that the OOM killer takes. */
#include "memattach/analysis/past.h"
#include "memattach/base/clock.h"
#include "state.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define LOOKS_PER_SPAN 16
#define CHECKS_PER_SPAN 5 /* the check lasts one part in this many of the growth's time */
#define LEAST_CHECK_SECONDS 4.0
#define MOST_CHECK_SECONDS 120.0
#define OVERTIME_SECONDS 180.0
#define ENDING_SECONDS 15.0
#define REGROWTH_DIVISOR 4
#define MESSAGE_BYTES 512

/* A snapshot checks the process's headroom by itself. Its analysis takes ours. */
static bool has_headroom_for_snapshots(const struct watched *watched)
{
    struct cgroup own;
    struct headroom headroom;
    cgroup_find(&own, getpid(), "memory");
    return succeeded(headroom_measure(&own, &headroom)) &&
           headroom.bytes > HEADROOM_LEAST_RESERVE + watched->status.rss_bytes;
}

static struct error *start_child(struct watch *watch, struct leak_check *check, double seconds)
{
    char pid[16], duration[32];
    (void)snprintf(pid, sizeof(pid), "%d", check->watched->status.pid);
    (void)snprintf(duration, sizeof(duration), "%.0f", seconds);
    const char *words[12] = {"memattach", "leaks", "-p", pid, "-d", duration, "--format=json"};
    const char **next = words;
    while (*next)
        next++;
    if (watch->options.no_snapshot || !has_headroom_for_snapshots(check->watched))
        *next++ = "--no-snapshot";
    if (watch->options.settings.allow_seccomp)
        *next++ = "--allow-seccomp";
    if (watch->options.settings.strings)
        *next = "--strings";
    check->output = memfd_create("verdict", MFD_CLOEXEC);
    check->messages = memfd_create("messages", MFD_CLOEXEC);
    if (check->output < 0 || check->messages < 0)
        return error_system("cannot make a file for its verdict");
    return child_start(&check->child, "/proc/self/exe", words, check->output, check->messages);
}

/* The samples are lost with the attachment, so their causes are found first. */
static void start_check(struct watch *watch, struct watched *watched, double span)
{
    struct leak_check *check = &watch->leak_check;
    uint64_t rss = watched->status.rss_bytes;
    struct incident_moment start = past_start_of_rise(&watched->past, watch->now - span, rss);
    episode_close(watch, watched);
    watched->episode = (struct episode){.is_open = true,
                                        .incident = {.trigger = TRIGGER_GROWTH,
                                                     .time = clock_wall(),
                                                     .rss_before_bytes = start.least_rss_bytes,
                                                     .rss_peak_bytes = rss,
                                                     .rise_seconds = watch->now - start.time}};
    sampling_let_go(watch, watched);
    double seconds = MIN(MAX(span / CHECKS_PER_SPAN, LEAST_CHECK_SECONDS), MOST_CHECK_SECONDS);
    /* A short check can miss what leaks once an hour, so growth that goes on is reported anyway. */
    *check = (struct leak_check){.watched = watched,
                                 .deadline = watch->now + seconds + OVERTIME_SECONDS,
                                 .needs_growing = !watched->growth_checks++,
                                 .incident = watched->episode.incident};
    watched->episode = (struct episode){0};
    watched->is_lent = true;
    NOTIFY(watch, "process %d has grown steadily, so `leaks` examines it for %.0f s",
           watched->status.pid, seconds);
    watch_complain(watch, watched, start_child(watch, check, seconds));
}

void growth_look(struct watch *watch, struct watched *watched)
{
    const struct episode *episode = &watched->episode;
    if (watch->now < watched->growth_due_at || watch->leak_check.watched || watch->is_ending)
        return;
    watched->growth_due_at = watch->now + watch->options.growth_seconds / LOOKS_PER_SPAN;
    /* Near its limit, a process has no memory to spare for a check. */
    if (!watched->sampling.attachment || watched->status.rss_bytes < watched->growth_floor ||
        (watched->is_over_limit && !watch->options.limit.rss_bytes) ||
        (episode->is_open && !episode->counted_trigger))
        return;
    double least = watch->options.growth_seconds * (1 << MIN(2 * watched->growth_checks, 8));
    double span = past_steady_growth(&watched->past, watched->growth_since, least);
    if (span > 0)
        start_check(watch, watched, span);
}

/* The last line says why there is no verdict. */
static struct error *explain_failure(const struct leak_check *check)
{
    static const char prefix[] = "memattach: ";
    char text[MESSAGE_BYTES] = "";
    off_t size = lseek(check->messages, 0, SEEK_END);
    ssize_t length =
        pread(check->messages, text, sizeof(text) - 1, MAX(size - (off_t)sizeof(text) + 1, 0));
    text[length > 0 ? length - 1 : 0] = '\0';
    const char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    line += strncmp(line, prefix, strlen(prefix)) ? 0 : strlen(prefix);
    if (WIFSIGNALED(check->child.status))
        return error_new("`leaks` was killed by signal %d before it gave a verdict.",
                         WTERMSIG(check->child.status));
    return error_new("`leaks` gave no verdict: %s.", *line ? line : "it could not be started");
}

static struct error *read_verdict(struct leak_check *check)
{
    json_auto_t *saved =
        lseek(check->output, 0, SEEK_SET) ? NULL : json_loadfd(check->output, 0, NULL);
    if (saved) {
        TRY(incident_set_verdict(&check->incident, saved));
        return causes_take_from_verdict(&check->incident);
    }
    struct error *failure = explain_failure(check);
    return error_replace(failure, incident_warn(&check->incident, "no_verdict", failure->message));
}

static void conclude(struct watch *watch, struct leak_check *check)
{
    AUTO_FREE char *name = NULL;
    struct watched *watched = check->watched;
    struct incident *incident = &check->incident;
    watch_complain(watch, watched, read_verdict(check));
    if (check->needs_growing && incident->saved_verdict &&
        incident->verdict.outcome == OUTCOME_CLEAN) {
        NOTIFY(watch, "`leaks` found nothing that keeps growing in process %d",
               watched->status.pid);
        return;
    }
    count_incident(watch, watched, TRIGGER_GROWTH);
    incident->rss_after_bytes = watched->stat.dying ? 0 : watched->status.rss_bytes;
    incident->memory_after = watched->status.memory;
    struct error *error = describe_process(incident, watched, 0);
    if (!error && admit_incident(watch, watched, incident))
        save_incident(watch, incident, &name, true);
    watch_complain(watch, watched, error);
}

/* If it has to be killed, the process is left safe, and the next attach restores it. */
static void end_child(struct child *child)
{
    child_signal(child, SIGTERM);
    for (double end = clock_now() + ENDING_SECONDS; child_is_running(child); clock_sleep(0.01))
        if (clock_now() > end)
            child_signal(child, SIGKILL);
}

void growth_follow(struct watch *watch, bool ends_it)
{
    struct leak_check *check = &watch->leak_check;
    struct watched *watched = check->watched;
    if (!watched || (!ends_it && watch->now < check->deadline && child_is_running(&check->child)))
        return;
    end_child(&check->child);
    /* Cut short, it cannot tell a leak from a warm-up. */
    bool was_cut_short = ends_it && watch->is_ending;
    if (!was_cut_short || !check->needs_growing)
        conclude(watch, check);
    watched->growth_since = watched->calm_since = clock_now();
    watched->growth_floor =
        watched->status.rss_bytes + watched->status.rss_bytes / REGROWTH_DIVISOR;
    scope_close(&check->output);
    scope_close(&check->messages);
    incident_deinit(&check->incident);
    *check = (struct leak_check){0};
}
