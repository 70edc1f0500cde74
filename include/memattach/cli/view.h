/* The live view: connects the dashboard to the terminal and the run loop. */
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
 * must block the VIEW_SIGNALS. */
#define VIEW_SIGNALS SIGWINCH, SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU
MUST_CHECK struct error *view_open(struct view *view, struct run_loop *loop);
/* Waits as run_loop_wait() does, then handles keys and signals and redraws if that is due. */
MUST_CHECK struct error *view_wait(struct view *view, bool *quit);
/* Restores the terminal. If that is stopped (Ctrl-S), this waits for it or for a signal, so restore
 * the target first. */
void view_close(struct view *view);
