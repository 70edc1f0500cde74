#include "memattach/base/scope.h"
#include "memattach/os/proc/maps.h"
#include "memattach/os/proc/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* The path is the process's to choose, so nothing is really opened before it is known to be the
 * right regular file. Devices are not compared: overlayfs and btrfs show others in the maps. */
static int open_if_same(const char *path, const struct mapping *mapping, bool check_inode)
{
    struct stat status;
    AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0 || fstat(place, &status) || !S_ISREG(status.st_mode) ||
        (check_inode && status.st_ino != mapping->inode))
        return -1;
    return open(proc_path(getpid(), "fd/%d", place).text, O_RDONLY | O_CLOEXEC);
}

struct error *mapped_file_open(pid_t pid, const struct mapping *mapping, int *file)
{
    struct proc_path link = proc_path(pid, "map_files/%lx-%lx", mapping->start, mapping->end);
    *file = open_if_same(link.text, mapping, false);

    /* map_files needs a capability, and these paths do not. */
    if (*file < 0)
        *file = open_if_same(proc_path(pid, "exe").text, mapping, true);
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof(path), "/proc/%d/root%s", pid, mapping->name);
    if (*file < 0)
        *file = open_if_same(path, mapping, true);
    if (*file < 0)
        return error_new("the file that it has mapped as %s is unreadable, deleted or replaced. "
                         "With CAP_SYS_ADMIN, memattach can still open it",
                         mapping->name);
    return NULL;
}

int proc_open_in_root(pid_t pid, const char *path)
{
    char full[PATH_MAX + 32];
    (void)snprintf(full, sizeof(full), "/proc/%d/root%s", pid, path);
    return open_if_same(full, NULL, false);
}
