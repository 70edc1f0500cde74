#include "notice.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <stdarg.h>

void notice(const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    AUTO_FREE char *printable = message ? text_to_printable(message) : NULL;
    (void)fprintf(stderr, "memattach: %s\n", printable ? printable : "out of memory");
}

void notice_error(struct error *error)
{
    if (error)
        notice("%s", error->message);
    error_destroy(error);
}
