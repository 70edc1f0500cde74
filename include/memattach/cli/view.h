/* What a terminal shows while a profile runs. */
#pragma once

#include "memattach/cli/run_loop.h"

#include "memattach/render/dashboard.h"

struct view {
    struct run_loop *loop;
    struct dashboard *dashboard; /* null if there is no view */
    struct report_options options;
    double next_refresh, next_measure;
    bool stale; /* the screen is behind the dashboard */
};

/* Shows nothing unless we are in the foreground of a terminal. `view` starts zeroed, and the loop
 * must hold the VIEW_SIGNALS. */
#define VIEW_SIGNALS SIGWINCH, SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU
MUST_CHECK struct error *view_open(struct view *view, struct run_loop *loop);
/* Waits as run_loop_wait() does, then obeys keys and signals and redraws if that is due. */
MUST_CHECK struct error *view_wait(struct view *view, bool *quit);
/* Gives the terminal back. If that has stopped, this waits for it or for a signal, so restore the
 * target first. */
void view_close(struct view *view);
