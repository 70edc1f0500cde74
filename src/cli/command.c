#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"

#include <string.h>

const struct command *command_find(const char *name)
{
    for (const struct command *const *command = commands; *command; command++)
        if (!strcmp((*command)->name, name) ||
            ((*command)->alias && !strcmp((*command)->alias, name)))
            return *command;
    return NULL;
}

void command_fail(int *status, struct error *error)
{
    *status = error ? STATUS_FAILED : *status;
    notice_error(error);
}
