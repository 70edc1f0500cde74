/* The command of --exec. It gets the incident's path as an argument, which no shell interprets, and
 * nothing else of the incident. */
#include "memattach/cli/incidents.h"
#include "memattach/cli/notice.h"

#include "memattach/base/clock.h"
#include "memattach/base/text.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LONGEST_SECONDS 300

static bool is_program(const char *command)
{
    struct stat file;
    return strchr(command, '/') && !stat(command, &file) && S_ISREG(file.st_mode) &&
           !access(command, X_OK);
}

/* A program's path needs no shell, which a container's image may lack. */
static struct error *start(struct child *child, const char *command, const char *path)
{
    if (is_program(command)) {
        struct error *error = child_start(child, command, (const char *[]){command, path, NULL},
                                          STDOUT_FILENO, STDERR_FILENO);
        if (!error || error->system_code != ENOEXEC) /* which a script without #! gives */
            return error;
        error_destroy(error);
    }
    AUTO_FREE char *script = text_format("%s \"$@\"", command);
    return script ? child_start(child, "/bin/sh",
                                (const char *[]){"sh", "-c", script, "sh", path, NULL},
                                STDOUT_FILENO, STDERR_FILENO)
                  : error_no_memory();
}

void incidents_run_command(struct incidents *incidents, const char *path)
{
    if (!incidents->options->exec)
        return;
    for (size_t i = 0; i < INCIDENT_COMMANDS; i++) {
        struct incident_command *command = &incidents->commands[i];
        if (command->child.pid)
            continue;
        command->deadline = clock_now() + LONGEST_SECONDS;
        notice_error(
            error_prefix(start(&command->child, incidents->options->exec, path), "--exec: "));
        return;
    }
    notice("--exec is not run for %s, because %d earlier commands are still running", path,
           INCIDENT_COMMANDS);
}

bool incidents_follow_commands(struct incidents *incidents)
{
    bool is_any_left = false;
    for (size_t i = 0; i < INCIDENT_COMMANDS; i++) {
        struct child *child = &incidents->commands[i].child;
        if (!child->pid)
            continue;
        bool is_overdue = clock_now() > incidents->commands[i].deadline;
        if (child_is_running(child)) {
            is_any_left = true;
            if (is_overdue)
                child_signal(child, SIGKILL);
        } else if (WIFSIGNALED(child->status) && is_overdue) {
            notice("the command of --exec was killed after %d s", LONGEST_SECONDS);
        } else if (WIFSIGNALED(child->status)) {
            notice("the command of --exec was killed by signal %d", WTERMSIG(child->status));
        } else if (child->status) {
            notice("the command of --exec exited with status %d", WEXITSTATUS(child->status));
        }
    }
    return is_any_left;
}
