/* The command line of a process. */
#include "memattach/base/scope.h"
#include "memattach/proc/process.h"

#include <fcntl.h>

void proc_read_command(pid_t pid, bool with_secrets, char *text, size_t size)
{
    (void)with_secrets;
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? 0 : read(fd, text, size - 1);
    size_t length = count < 0 ? 0 : (size_t)count;
    text[length] = '\0';
    while (length && (!text[length - 1] || text[length - 1] == ' '))
        text[--length] = '\0';
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
}
