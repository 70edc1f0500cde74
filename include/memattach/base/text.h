/* Formatting, and escaping of untrusted text from a target or a file. */
#pragma once

#include "memattach/base/error.h"

#include <stdarg.h>
#include <stddef.h>

/* Returns a malloc'ed string that is not escaped; null if out of memory. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *text_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
/* The same, from the arguments that follow `format` in the calling function. */
#define TEXT_OF_ARGUMENTS(format)                                                                  \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        char *formatted = text_vformat(format, arguments);                                         \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })

/* Those arguments again, into an array of char, cut to fit. */
#define PRINT_ARGUMENTS(array, format)                                                             \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf(array, sizeof(array), format, arguments);                                  \
        va_end(arguments);                                                                         \
    } while (0)

/* A malloc'ed copy that is valid UTF-8: NUL and each invalid byte become \xNN. Null if out of
 * memory. */
char *text_to_utf8(const char *bytes, size_t size);

/* Like text_to_utf8(), and also escapes what a terminal would interpret: control characters, line
 * breaks and bidirectional overrides. */
char *text_to_printable(const char *text);
