/* The table that a terminal shows while a profile runs. */
#pragma once

#include "options.h"

#include "memattach/session/session.h"

#include <termios.h>

struct view {
    const struct options *options;
    struct session *session;
    struct profile *previous;
    struct termios original;
    double next_refresh;
    bool shown, reads_keys;
};

/* Shows nothing unless we are in the foreground of a terminal. `view` starts zeroed. */
void view_open(struct view *view, const struct options *options, struct session *session);
/* Gives the terminal back. The view may be opened again. */
void view_close(struct view *view);

/* The descriptor to wait on for keys, or -1. */
int view_input(const struct view *view);
/* Reads keys, and redraws if that is due or the terminal was `resized`. */
MUST_CHECK struct error *view_update(struct view *view, bool resized, bool *quit);
