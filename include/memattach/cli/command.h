/* A subcommand. Each is defined in a file of its own and listed in main.c. */
#pragma once

#include "memattach/cli/options.h"

#include <limits.h>

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_GROWING = 3,
    STATUS_INCONCLUSIVE = 4,
};

#define DEFAULT_COMMAND "profile"
#define ANY_NUMBER INT_MAX
#define FORMAT_BIT(format) (1U << (format))
#define EVERY_FORMAT UINT_MAX
#define TEXT_OR_JSON (FORMAT_BIT(REPORT_TEXT) | FORMAT_BIT(REPORT_JSON))
#define TEXT_JSON_OR_HTML (TEXT_OR_JSON | FORMAT_BIT(REPORT_HTML))

struct example {
    const char *command_line, *meaning;
};

struct command {
    const char *name, *alias;
    const char *synopsis;    /* what follows the name: "[OPTIONS] FILE..." */
    const char *summary;     /* at most 67 columns, in lower case, with no full stop */
    const char *description; /* sentences, wrapped when shown; may be null */
    struct example examples[6];
    int least_operands, most_operands;
    bool runs_program;  /* arguments from the first operand on belong to that program */
    bool writes_folder; /* -o names one, which the command checks by itself */
    unsigned formats;   /* the FORMAT_BITs that it writes, if it takes --format */

    /* Called after output_check(). `status` starts as STATUS_DONE; an error overrides it. */
    struct error *(*run)(struct options *options, int *status);
};

/* Defined in cmd/main.c. Ends with null. */
extern const struct command *const commands[];

/* By name or alias; null if there is none. */
const struct command *command_find(const char *name);
/* For a command that goes on after a failure: prints and consumes the error, and sets the exit
 * status. Does nothing with null. */
void command_fail(int *status, struct error *error);

/* Prints a command's help; with null, the list of commands and the default command's help. */
void help_print(const struct command *command);
/* The man page, in roff. */
void manual_print(void);
