#include "memattach/cli/command.h"

static struct error *run_help(struct options *options, int *status)
{
    (void)status;
    const char *name = options->operands.items[0];
    const struct command *command = name ? command_find(name) : NULL;
    if (name && !command)
        return error_of(ERROR_USAGE, "'%s' is not a command; see `memattach --help`", name);
    if (options->man)
        manual_print();
    else
        help_print(command);
    return NULL;
}

const struct command help_command = {
    .name = "help",
    .synopsis = "[COMMAND]",
    .summary = "show the options and examples of a command",
    .examples = {{"memattach help report", "The same as `memattach report --help`."},
                 {"memattach help --man | man -l -", "Read the man page without installing it."}},
    .most_operands = 1,
    .run = run_help,
};
