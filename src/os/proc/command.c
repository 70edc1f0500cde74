/* The command line of a process. */
#include "memattach/base/mask.h"
#include "memattach/base/scope.h"
#include "numbers.h"

#include <string.h>

/* Far more than is shown, so that a secret is judged whole before the text is cut. */
#define ARGUMENT_BYTES 8192

void proc_read_command(pid_t pid, bool with_secrets, char *text, size_t size)
{
    char arguments[ARGUMENT_BYTES + 1];
    size_t length = proc_read_start(pid, "cmdline", arguments, sizeof(arguments));
    /* A title is padded to the length of the arguments that it replaced. */
    while (length && (!arguments[length - 1] || arguments[length - 1] == ' '))
        length--;
    if (!with_secrets) {
        mask_command(arguments, length, text, size);
        return;
    }
    length = MIN(length, size - 1);
    memcpy(text, arguments, length);
    text[length] = '\0';
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
}
