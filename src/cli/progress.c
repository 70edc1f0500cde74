#include "memattach/cli/progress.h"
#include "memattach/cli/notice.h"

#include "memattach/base/clock.h"
#include "memattach/base/text.h"
#include "memattach/base/ticker.h"
#include "memattach/report/figure.h"

#include <sys/stat.h>

#define SLOW_SECONDS 1.0
#define TICK_SECONDS 0.2
#define SHORTEST_GAP 10.0

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct progress *innermost;
static struct progress *on_terminal; /* the task whose line on the terminal is unfinished */

static struct figure position_in(int fd)
{
    struct stat status;
    off_t position = fd < 0 || fstat(fd, &status) ? 0 : lseek(fd, 0, SEEK_CUR);
    if (position <= 0)
        return (struct figure){""};
    return position < status.st_size ? figure_share((double)position / (double)status.st_size)
                                     : figure_bytes((uint64_t)position);
}

/* "reading heap.json... 42% (3.2 s)", "profiling... 1,200 objects (3.2 s of 15.0 s)" */
static bool print_line(const struct progress *progress, bool is_last)
{
    char text[512];
    double elapsed = clock_now() - progress->started;
    struct figure position = position_in(is_last ? -1 : progress->fd);
    const char *detail = *progress->detail ? progress->detail : position.text;
    bool has_end = progress->seconds > 0 && !is_last;
    (void)snprintf(text, sizeof(text), "%s... %s%s(%s%s%s)", progress->task, detail,
                   *detail ? " " : "", figure_seconds(elapsed).text, has_end ? " of " : "",
                   has_end ? figure_seconds(progress->seconds).text : "");
    return notice_status(text, is_last);
}

static void finish_line(void)
{
    if (on_terminal)
        print_line(on_terminal, true);
    on_terminal = NULL;
}

static void show_slow_task(void)
{
    double now = clock_now();
    struct progress *progress = innermost;
    while (progress && *progress->task && now < progress->started + SLOW_SECONDS)
        progress = progress->outer;
    if (!progress || !*progress->task)
        return;
    if (isatty(STDERR_FILENO))
        on_terminal = print_line(progress, false) ? progress : on_terminal;
    else if (now >= progress->next_line && print_line(progress, false))
        progress->next_line = now + MAX(SHORTEST_GAP, now - progress->started);
}

static double tick(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&lock);
    show_slow_task();
    pthread_mutex_unlock(&lock);
    notice_flush(false);
    return TICK_SECONDS;
}

static void push(struct progress *progress)
{
    pthread_mutex_lock(&lock);
    progress->outer = innermost;
    innermost = progress;
    if (!*progress->task)
        finish_line();
    pthread_mutex_unlock(&lock);
}

void progress_begin(struct progress *progress, const char *format, ...)
{
    static struct ticker ticker;
    if (!ticker.tick) /* if the thread cannot start, the work continues with no progress shown */
        error_destroy(ticker_start(&ticker, tick, NULL));
    progress_end(progress);
    *progress = (struct progress){.started = clock_now(), .fd = -1, .running = true};
    PRINT_ARGUMENTS(progress->task, format);
    push(progress);
}

void progress_begin_silence(struct progress *progress)
{
    progress_end(progress);
    *progress = (struct progress){.running = true};
    push(progress);
}

void progress_end(struct progress *progress)
{
    if (!progress->running)
        return;
    pthread_mutex_lock(&lock);
    if (on_terminal == progress)
        finish_line();
    struct progress **link = &innermost;
    while (*link != progress)
        link = &(*link)->outer;
    *link = progress->outer;
    progress->running = false;
    pthread_mutex_unlock(&lock);
}

void progress_follow(struct progress *progress, int fd)
{
    pthread_mutex_lock(&lock);
    progress->fd = fd;
    pthread_mutex_unlock(&lock);
}

void progress_update(struct progress *progress, double seconds, const char *format, ...)
{
    pthread_mutex_lock(&lock);
    progress->seconds = seconds;
    PRINT_ARGUMENTS(progress->detail, format);
    pthread_mutex_unlock(&lock);
}
