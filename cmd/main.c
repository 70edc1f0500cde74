#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"

#include <signal.h>

extern const struct command profile_command, detach_command, list_command, check_command,
    run_command, explain_command, leaks_command, watch_command, heap_command, why_command,
    trace_command, report_command, diff_command, completion_command, help_command;

/* In the order of --help. */
const struct command *const commands[] = {
    &profile_command, &detach_command,     &list_command,  &check_command,
    &run_command,     &explain_command,    &leaks_command, &watch_command,
    &heap_command,    &why_command,        &trace_command, &report_command,
    &diff_command,    &completion_command, &help_command,  NULL};

static struct error *run(struct options *options, int argc, char **argv, int *status)
{
    TRY(options_parse(options, argc, argv));
    if (options->help) {
        help_print(options->command);
    } else if (options->version) {
        puts("memattach " MEMATTACH_VERSION);
    } else {
        if (!options->command->writes_folder)
            TRY(output_check(options));
        TRY(options->command->run(options, status));
    }
    return output_flush(stdout, "standard output");
}

static void do_nothing(int number)
{
    (void)number;
}

/* Unlike SIG_IGN, a handler is not passed on to a program that `run` starts. */
static void survive(int number)
{
    if (signal(number, do_nothing) == SIG_IGN)
        (void)signal(number, SIG_IGN);
}

int main(int argc, char **argv)
{
    /* A closed pipe or a file size limit must be an error, not kill us while a target is patched.
     */
    survive(SIGPIPE);
    survive(SIGXFSZ);

    AUTO(options_deinit) struct options options = {0};
    int status = STATUS_DONE;
    struct error *error = run(&options, argc, argv, &status);
    if (error) {
        status = error->kind == ERROR_USAGE ? STATUS_USAGE : STATUS_FAILED;
        notice_error(error);
    }
    notice_flush(true);
    return status;
}
