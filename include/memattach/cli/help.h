#pragma once

#include "memattach/cli/command.h"

/* Prints a command's help; with null, the list of commands and the default command's help. */
void help_print(const struct command *command);
/* The man page, in roff. */
void manual_print(void);
