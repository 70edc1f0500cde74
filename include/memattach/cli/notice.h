/* Lines on standard error. Each starts with "memattach: ", and is escaped for the terminal. A
 * terminal that has stopped holds nothing up: its lines are kept until it goes on. */
#pragma once

#include "memattach/base/error.h"

#include <stdbool.h>

void notice(const char *format, ...) PRINTF_LIKE(1, 2);
/* Consumes the error. Does nothing with null. */
void notice_error(struct error *error);

/* While there is a listener, the terminal is its own: lines go to it, and are also kept. */
void notice_hold(void (*listener)(void *context, const char *text), void *context);
/* Writes the lines that were kept, if it can. With `wait`, it always can. */
void notice_flush(bool wait);

/* A line that may be left out, from any thread. On a terminal, the next one replaces it unless it
 * `is_last`. Tells whether it was written. */
bool notice_status(const char *text, bool is_last);
