#include "memattach/cli/notice.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/base/vec.h"
#include "memattach/report/width.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>

#define PREFIX "memattach: "
#define WAIT_MILLISECONDS 100

static struct {
    pthread_mutex_t lock;
    struct VEC(char *) queued;
    void (*listener)(void *context, const char *text);
    void *context;
    int status_width; /* of the unfinished line on the terminal */
} notices = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_writable(int milliseconds)
{
    return poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, milliseconds) != 0;
}

static void print(const char *text)
{
    (void)fprintf(stderr, "%s" PREFIX "%s\n", notices.status_width ? "\n" : "", text);
    notices.status_width = 0;
}

static void print_queued(int milliseconds)
{
    while (notices.queued.count && !notices.listener && is_writable(milliseconds)) {
        char **lines = notices.queued.items;
        print(*lines);
        free(*lines);
        memmove(lines, lines + 1, --notices.queued.count * sizeof(*lines));
    }
}

void notice(const char *format, ...)
{
    AUTO_FREE char *message = TEXT_OF_ARGUMENTS(format);
    char *printable = message ? text_to_printable(message) : NULL;
    const char *text = printable ? printable : "out of memory";

    pthread_mutex_lock(&notices.lock);
    if (notices.listener)
        notices.listener(notices.context, text);
    if (!printable || !isatty(STDERR_FILENO) || !succeeded(VEC_PUSH(&notices.queued, printable))) {
        print(text);
        free(printable);
    }
    print_queued(notices.queued.count == 1 ? WAIT_MILLISECONDS : 0);
    pthread_mutex_unlock(&notices.lock);
}

void notice_error(struct error *error)
{
    if (error)
        notice("%s", error->message);
    error_destroy(error);
}

void notice_hold(void (*listener)(void *context, const char *text), void *context)
{
    pthread_mutex_lock(&notices.lock);
    notices.listener = listener;
    notices.context = context;
    print_queued(0);
    pthread_mutex_unlock(&notices.lock);
}

void notice_flush(bool wait)
{
    pthread_mutex_lock(&notices.lock);
    print_queued(wait ? -1 : 0);
    pthread_mutex_unlock(&notices.lock);
}

static bool replace_line(const char *text, bool is_last)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (notices.listener || (foreground > 0 && foreground != getpgrp()))
        return false;
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int columns = (size.ws_col ? size.ws_col : 80) - (int)sizeof(PREFIX);
    AUTO_FREE char *fitted = columns > 0 ? text_fit(text, columns) : NULL;
    if (!fitted)
        return false;
    int width = text_width(fitted);
    (void)fprintf(stderr, "\r" PREFIX "%s%*s%s", fitted,
                  MAX(0, MIN(notices.status_width, columns) - width), "", is_last ? "\n" : "");
    notices.status_width = is_last ? 0 : width;
    return true;
}

bool notice_status(const char *text, bool is_last)
{
    pthread_mutex_lock(&notices.lock);
    print_queued(0);
    AUTO_FREE char *printable = text_to_printable(text);
    bool written = printable && !notices.queued.count && is_writable(0);
    if (written && isatty(STDERR_FILENO))
        written = replace_line(printable, is_last);
    else if (written)
        print(printable);
    pthread_mutex_unlock(&notices.lock);
    return written;
}
