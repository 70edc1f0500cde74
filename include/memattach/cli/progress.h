/* Shows progress on standard error for any task that takes more than a second. A terminal gets one
 * line that is updated; a log gets lines at growing intervals. A separate thread prints them, so
 * the task needs no callbacks. Of nested tasks, the innermost slow one is shown. Call these
 * functions only from the main thread. */
#pragma once

#include "memattach/base/error.h"
#include "memattach/base/scope.h"

#include <stdbool.h>

/* A zeroed one is not running. The members are private. */
struct progress {
    struct progress *outer;
    char task[200], detail[64];
    double started, next_line, seconds;
    int fd;
    bool running;
};

/* A task that lasts to the end of the scope. Its text reads like "reading heap.json". */
#define PROGRESS(name, ...)                                                                        \
    AUTO(progress_end) struct progress name = {0};                                                 \
    progress_begin(&name, __VA_ARGS__)
/* TRY() for a call that may be slow. */
#define TRY_SLOW(task, call)                                                                       \
    do {                                                                                           \
        PROGRESS(slow_call, "%s", task);                                                           \
        TRY(call);                                                                                 \
    } while (0)

void progress_begin(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);
/* Hides the enclosing tasks until progress_end(), while a report may be using the terminal. */
void progress_begin_silence(struct progress *progress);
void progress_end(struct progress *progress);

/* Measures the task's progress by the file position of `fd`. */
void progress_follow(struct progress *progress, int fd);
/* Sets the detail shown after the task. `seconds` is its expected duration, or 0. */
void progress_update(struct progress *progress, double seconds, const char *format, ...)
    PRINTF_LIKE(3, 4);
