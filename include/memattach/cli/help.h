#pragma once

#include "memattach/cli/command.h"

/* With null, the list of commands and the help of the default one. */
void help_print(const struct command *command);
/* The man page, in roff. */
void manual_print(void);
