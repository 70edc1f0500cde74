/* The screen and the keyboard, through ncurses. Nothing here waits for the terminal unless it says
 * so: what the terminal has not taken yet is kept, and sent later. The state is global. */
#pragma once

#include "memattach/render/dashboard.h"

/* False, with nothing changed, unless standard output is our controlling terminal and can show a
 * full screen. */
bool terminal_open(void);
/* Restores the terminal, and waits for it to accept that or for `cancel` to become readable. */
void terminal_close(int cancel);

/* Takes the screen while we are in the foreground, and leaves it while we are not. Call it often.
 * It returns whether the screen is ours; `stale` is set if all must be drawn again. */
bool terminal_keep(bool *stale);
/* Restores the terminal before a stop, waiting at most a second. */
void terminal_suspend(void);
/* After a stop, when the shell may have had the terminal. */
void terminal_resume(void);

/* The descriptor to wait on for keys, or -1. */
int terminal_input(void);
/* A byte or an `enum press`; -1 if there is none. */
int terminal_key(void);

/* Sends what it can, and returns whether all that was drawn has been sent. */
bool terminal_is_ready(void);
struct canvas terminal_canvas(void);
void terminal_paint(const struct canvas *canvas);
