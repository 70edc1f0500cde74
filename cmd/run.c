#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"

#include "memattach/base/mask.h"
#include "memattach/session/runner.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The terminal sends its signals to the program too, and they must not arrive twice. */
static void wait_and_pass_on(struct run_loop *loop, const struct runner *runner)
{
    struct signalfd_siginfo signal = run_loop_wait(loop, -1);
    int number = (int)signal.ssi_signo;
    if (signal.ssi_code == SI_KERNEL && (number == SIGTTIN || number == SIGTTOU))
        (void)raise(SIGSTOP); /* the shell must see its background job stop */
    else if (number && number != SIGCHLD && signal.ssi_code != SI_KERNEL &&
             (pid_t)signal.ssi_pid != runner->launch.child)
        kill(runner->launch.child, number);
}

static struct error *profile_program(struct run_loop *loop, struct runner *runner)
{
    siginfo_t ending;
    while (!loop->is_ending && !launch_has_ended(&runner->launch, &ending)) {
        wait_and_pass_on(loop, runner);
        bool was_waiting = !runner->attached;
        TRY(runner_poll(runner));
        if (was_waiting)
            run_loop_start_clock(loop);
        TRY(run_loop_advance(loop));
        TRY(runner_poll(runner));
    }
    return NULL;
}

static struct error *conclude(struct run_loop *loop, struct runner *runner)
{
    runner_let_go(runner);
    /* Masked, as the first argument may be a whole quoted command or a variable's assignment. */
    char masked[PATH_MAX];
    const char *given = loop->options->operands.items[0];
    mask_command(given, strlen(given), masked, sizeof(masked));
    const char *program = loop->options->strings ? given : masked;
    TRY(launch_failure(&runner->launch, program));
    if (runner->attached)
        TRY(run_loop_report(loop, run_loop_restore(loop)));
    if (runner->refused)
        return error_new("%s ran a Ruby that could not be profiled", program);
    return runner->attached ? NULL
                            : error_new("%s ran no Ruby, so there is no profile. If it hands its "
                                        "work to a daemon, attach to that with -p",
                                        program);
}

static int exit_as(const siginfo_t *ending)
{
    if (ending->si_code == CLD_EXITED)
        return ending->si_status;
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, ending->si_status);
    notice_flush(true);
    (void)fflush(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the program's core is the one that matters */
    (void)signal(ending->si_status, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    (void)raise(ending->si_status);
    return 128 + ending->si_status;
}

static struct error *run_program(struct options *options, int *status)
{
    AUTO(run_loop_deinit) struct run_loop loop = {0};
    AUTO(runner_deinit) struct runner runner = {0};
    struct settings settings = targets_settings(options);
    (void)signal(SIGCHLD, SIG_DFL);
    TRY(run_loop_init(&loop, options, (const int[]){SIGCHLD, SIGWINCH, SIGTTIN, SIGTTOU, 0}));
    TRY(runner_start(&runner, loop.session, &settings, options->operands.items,
                     &loop.original_mask));
    run_loop_start_clock(&loop);

    struct error *error = profile_program(&loop, &runner);
    error_keep_first(&error, conclude(&loop, &runner));
    command_fail(status, error);
    (void)fflush(stdout);

    siginfo_t ending;
    while (notice_error(runner_poll(&runner)), !launch_has_ended(&runner.launch, &ending))
        wait_and_pass_on(&loop, &runner);
    int program_status = exit_as(&ending);
    *status = program_status ? program_status : *status;
    return NULL;
}

const struct command run_command = {
    .name = "run",
    .synopsis = "[OPTIONS] -- COMMAND [ARGUMENT...]",
    .summary = "start a program and profile it",
    .description = "Attaches before the program's first line of Ruby, also through wrappers such "
                   "as `bundle exec`, and writes a report when it ends. Signals are forwarded to "
                   "the program, and memattach exits with its status. After --duration, the report "
                   "is written and the program keeps running.",
    .examples =
        {
            {"memattach run -- ruby import.rb", "Profile a script from its start."},
            {"memattach run -s -o suite.json -- bundle exec rake test",
             "Include the Ruby processes that it starts."},
        },
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .runs_program = true,
    .formats = EVERY_FORMAT,
    .run = run_program,
};
