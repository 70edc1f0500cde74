/* The screen and the keyboard, through ncurses. Nothing here waits for the terminal unless it says
 * so: what the terminal has not taken yet is kept, and sent later. There is one for the process. */
#pragma once

#include "memattach/render/dashboard.h"

/* False, with nothing changed, if standard output is no terminal of ours that can show a screen. */
bool terminal_open(void);
/* Gives the terminal back. It waits for that until `cancel`, a descriptor, can be read. */
void terminal_close(int cancel);

/* Takes the screen while we are in the foreground, and forgets it while we are not. Call it often.
 * It tells whether the screen is ours; `stale` is set if all must be drawn again. */
bool terminal_keep(bool *stale);
/* Gives the terminal back for now, and waits a moment for that. */
void terminal_suspend(void);
/* After a stop, when the shell may have had the terminal. */
void terminal_resume(void);

/* The descriptor to wait on for keys, or -1. */
int terminal_input(void);
/* A byte or an `enum press`; -1 if there is none. */
int terminal_key(void);

/* Sends what it can, and tells whether all that was drawn has gone. */
bool terminal_is_ready(void);
struct canvas terminal_canvas(void);
void terminal_paint(const struct canvas *canvas);
