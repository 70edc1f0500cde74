#include "destination.h"

#include "memattach/base/scope.h"
#include "memattach/os/proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#define LINK_LIMIT 40     /* the kernel's MAXSYMLINKS */
#define PROC_ROOT_INODE 1 /* fs/proc/internal.h */
/* Documentation/admin-guide/devices.txt */
#define DEV_NULL makedev(1, 3)
#define DEV_TTY makedev(5, 0)

struct walk {
    struct destination *at;
    int root;   /* where absolute links start, and ".." stops */
    char *path; /* with the links so far spliced in */
    const char *rest;
    unsigned links;
};

static void walk_deinit(struct walk *walk)
{
    scope_close(&walk->root);
    free(walk->path);
}

static struct error *cause(int code)
{
    struct error *error = error_new("%s", strerror(code));
    if (error != error_no_memory())
        error->system_code = code;
    return error;
}

/* Puts a descriptor that has just been opened in the place of `*fd`. */
static struct error *replace(int *fd, int opened)
{
    if (opened < 0)
        return cause(errno);
    scope_close(fd);
    *fd = opened;
    return NULL;
}

static int open_path(int folder, const char *name, int flags)
{
    return openat(folder, name, O_PATH | O_CLOEXEC | flags);
}

static bool is_same_file(int folder, const char *name, int other_folder, const char *other_name)
{
    struct stat one, other;
    return !fstatat(folder, name, &one, AT_EMPTY_PATH) &&
           !fstatat(other_folder, other_name, &other, AT_EMPTY_PATH) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static bool is_trusted(uid_t user)
{
    const char *sudo_user = getenv("SUDO_UID");
    return !user || user == geteuid() || (sudo_user && strtoul(sudo_user, NULL, 10) == user);
}

static bool is_on_procfs(int fd)
{
    struct statfs system;
    return !fstatfs(fd, &system) && system.f_type == PROC_SUPER_MAGIC;
}

/* A hard link has the owner of its original, whoever made it. */
static struct error *check_owner(const struct destination *at, const char *kind, const char *remedy)
{
    struct stat folder;
    if (!is_trusted(at->status.st_uid))
        return error_new("%s is a %s that belongs to another user (uid %u), who may have planted "
                         "it. %s",
                         at->name, kind, at->status.st_uid, remedy);
    if (fstat(at->folder, &folder))
        return cause(errno);
    if (at->status.st_nlink > 1 &&
        (!is_trusted(folder.st_uid) || folder.st_mode & (S_IWGRP | S_IWOTH)))
        return error_new("%s is a hard link to a %s, and another user may have planted it. %s",
                         at->name, kind, remedy);
    return NULL;
}

/* Makes `start` the beginning of what is left to walk. */
static struct error *prepend(struct walk *walk, const char *start)
{
    char *path;
    if (asprintf(&path, "%s%s", start, walk->rest) < 0)
        return error_no_memory();
    free(walk->path);
    walk->rest = walk->path = path;
    return *start == '/' ? replace(&walk->at->folder, open_path(walk->root, ".", 0)) : NULL;
}

static struct error *follow_link(struct walk *walk)
{
    char text[PATH_MAX];
    if (++walk->links > LINK_LIMIT)
        return cause(ELOOP);
    TRY(check_owner(walk->at, "link", "Remove it, or give the path that it points to"));
    ssize_t length = readlinkat(walk->at->file, "", text, sizeof(text) - 1);
    if (length < 0)
        return cause(errno);
    text[length] = '\0';
    return prepend(walk, text);
}

/* The walk is at a link in /proc/PID or /proc/PID/fd, and goes on under that process's root. */
static struct error *enter_process(struct walk *walk)
{
    struct destination *at = walk->at;
    struct stat status;
    bool has_root = !fstatat(at->folder, "root", &status, AT_SYMLINK_NOFOLLOW);
    AUTO_CLOSE int process = open_path(at->folder, has_root ? "." : "..", 0);
    if (process < 0 || fstat(process, &status))
        return cause(errno);
    TRY(replace(&walk->root, open_path(process, "root", O_DIRECTORY)));
    at->is_foreign = !is_trusted(status.st_uid) || !is_same_file(walk->root, "", AT_FDCWD, "/") ||
                     !is_same_file(process, "ns/mnt", AT_FDCWD, "/proc/self/ns/mnt");
    return NULL;
}

/* The text of such a link is only a description, so the kernel has to follow it. */
static struct error *follow_proc_link(struct walk *walk)
{
    struct destination *at = walk->at;
    struct stat folder;
    if (at->is_foreign)
        return error_new("it leads into another process's files, and out again through %s in "
                         "/proc. Remove the link that does so, or choose another name",
                         at->name);
    if (fstat(at->folder, &folder))
        return cause(errno);
    if (folder.st_ino != PROC_ROOT_INODE)
        TRY(enter_process(walk));
    TRY(replace(&at->file, open_path(at->folder, at->name, 0)));
    at->is_descriptor = true;
    return fstat(at->file, &at->status) ? cause(errno) : NULL;
}

/* Opens the path's next name, without following it. */
static struct error *open_next(struct walk *walk)
{
    struct destination *at = walk->at;
    walk->rest += strspn(walk->rest, "/");
    size_t length = strcspn(walk->rest, "/");
    if (length > NAME_MAX)
        return cause(ENAMETOOLONG);
    *(char *)mempcpy(at->name, walk->rest, length) = '\0';
    walk->rest += length;
    bool stays =
        !length || (!strcmp(at->name, "..") && is_same_file(at->folder, "", walk->root, ""));
    const char *name = stays ? "." : at->name;

    scope_close(&at->file);
    at->is_descriptor = false;
    at->file = open_path(at->folder, name, O_NOFOLLOW | O_DIRECTORY); /* this sets off automounts */
    if (at->file < 0 && errno == ENOTDIR)
        at->file = open_path(at->folder, name, O_NOFOLLOW);
    if (at->file < 0)
        return errno == ENOENT && !*walk->rest ? NULL : cause(errno);
    return fstat(at->file, &at->status) ? cause(errno) : NULL;
}

struct error *destination_find(struct destination *destination, const char *path,
                               enum last_link last_link)
{
    AUTO(walk_deinit) struct walk walk = {.at = destination, .root = -1, .rest = ""};
    TRY(replace(&walk.root, open_path(AT_FDCWD, "/", 0)));
    if (*path != '/')
        TRY(replace(&destination->folder, open_path(AT_FDCWD, ".", 0)));
    TRY(prepend(&walk, path));
    for (;;) {
        TRY(open_next(&walk));
        if (destination->file < 0 || (!*walk.rest && last_link == KEEP_LAST_LINK))
            return NULL;
        if (S_ISLNK(destination->status.st_mode)) {
            if (!is_on_procfs(destination->file) || !is_on_procfs(destination->folder)) {
                TRY(follow_link(&walk));
                continue;
            }
            TRY(follow_proc_link(&walk));
        }
        if (!*walk.rest)
            return NULL;
        TRY(replace(&destination->folder, open_path(destination->file, ".", 0)));
    }
}

void destination_deinit(struct destination *destination)
{
    scope_close(&destination->folder);
    scope_close(&destination->file);
    *destination = (struct destination)DESTINATION_NONE;
}

bool destination_is_replaced(const struct destination *destination)
{
    return destination->file < 0 ||
           (S_ISREG(destination->status.st_mode) && !destination->is_descriptor);
}

/* See EPERM in rename(2). */
struct error *destination_check_replacement(const struct destination *destination)
{
    struct stat folder;
    uid_t user = geteuid(), owner = destination->status.st_uid;
    if (destination->file < 0 || owner == user || fstat(destination->folder, &folder) ||
        !(folder.st_mode & S_ISVTX) || folder.st_uid == user)
        return NULL;
    struct proc_status own = proc_status_of(getpid());
    if (!own.state || own.capabilities >> CAP_FOWNER & 1)
        return NULL;
    return error_new(
        "it belongs to uid %u, and its sticky directory lets only a file's owner replace it. "
        "Choose another name",
        owner);
}

struct error *destination_check_stream(const struct destination *destination)
{
    static const char remedy[] = "Choose another name, or redirect standard output to it";
    const struct stat *status = &destination->status;
    if (S_ISDIR(status->st_mode))
        return error_new("it is a directory. Name a file in it");
    if (S_ISBLK(status->st_mode))
        return error_new("it is a block device. Name a file");
    if (S_ISCHR(status->st_mode) && (status->st_rdev == DEV_NULL || status->st_rdev == DEV_TTY))
        return NULL;
    /* A container's root user can make a FIFO or any device, and these belong to root. */
    if (destination->is_foreign)
        return error_new("it is a FIFO, device or descriptor that another user's process or a "
                         "container may have planted. %s",
                         remedy);
    if (destination->is_descriptor)
        return NULL;
    return check_owner(destination, S_ISFIFO(status->st_mode) ? "FIFO" : "special file", remedy);
}

int destination_open_stream(const struct destination *destination)
{
    const int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY;
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", destination->file);
    int fd = open(path, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;

    /* Without /proc there is only the name, which may be another file's by now. */
    fd = openat(destination->folder, destination->name, flags | O_NOFOLLOW);
    if (fd < 0 || is_same_file(fd, "", destination->file, ""))
        return fd;
    close(fd);
    errno = ESTALE;
    return -1;
}
