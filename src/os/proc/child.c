#include "memattach/os/proc/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static int arrange_files(posix_spawn_file_actions_t *files, int out, int err)
{
    int code = posix_spawn_file_actions_adddup2(files, out, STDOUT_FILENO);
    code = code ? code : posix_spawn_file_actions_adddup2(files, err, STDERR_FILENO);
    return code ? code
                : posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
}

struct error *child_start(struct child *child, const char *path, const char *const *arguments,
                          int out, int err)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    pid_t pid = 0;
    int code = arrange_files(&files, out, err);
    if (!code)
        code = posix_spawn(&pid, path, &files, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    *child = (struct child){.pid = code ? 0 : pid};
    errno = code;
    return code ? error_system("cannot run %s", path) : NULL;
}

bool child_is_running(struct child *child)
{
    if (child->pid && waitpid(child->pid, &child->status, WNOHANG))
        child->pid = 0;
    return child->pid;
}

void child_signal(const struct child *child, int signal)
{
    if (child->pid)
        kill(-child->pid, signal);
}
