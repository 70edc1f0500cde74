/* Lines on standard error. Each starts with "memattach: ", and is escaped for the terminal. A
 * terminal that is stopped (Ctrl-S) blocks nothing: lines are queued until it resumes. */
#pragma once

#include "memattach/base/error.h"

#include <stdbool.h>

void notice(const char *format, ...) PRINTF_LIKE(1, 2);
/* Consumes the error. Does nothing with null. */
void notice_error(struct error *error);

/* While a listener is set, it owns the terminal: lines go to it, and are queued for later too. */
void notice_hold(void (*listener)(void *context, const char *text), void *context);
/* Writes the queued lines. Without `wait`, it stops where it would block. */
void notice_flush(bool wait);

/* A progress line, from any thread; it is dropped rather than queued. On a terminal, the next one
 * replaces it unless it `is_last`. Returns whether it was written. */
bool notice_status(const char *text, bool is_last);
