/* Lines on standard error. Each starts with "memattach: ", and is escaped for the terminal. */
#pragma once

#include "memattach/base/error.h"

void notice(const char *format, ...) PRINTF_LIKE(1, 2);
/* Consumes the error. Does nothing with null. */
void notice_error(struct error *error);
