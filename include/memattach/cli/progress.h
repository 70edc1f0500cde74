/* Tells on standard error of any task that takes over a second. A terminal gets one line that
 * changes; anything else gets a line at ever longer gaps. A thread of its own does the telling, so
 * the work needs no calls. Of nested tasks, the innermost slow one is shown. All of these are for
 * the main thread. */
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

/* From here to the end of the scope. The task reads as in "reading heap.json". */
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
/* Until its end, the tasks around it are not shown: the terminal may be needed for a report. */
void progress_begin_silence(struct progress *progress);
void progress_end(struct progress *progress);

/* How far it has come is how far the descriptor has been read or written. */
void progress_follow(struct progress *progress, int fd);
/* `seconds` is how long it will take, or 0. */
void progress_update(struct progress *progress, double seconds, const char *format, ...)
    PRINTF_LIKE(3, 4);
