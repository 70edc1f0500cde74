/* See cgroups(7), cgroup_namespaces(7), and mountinfo in proc(5). The kernel gives both a cgroup's
 * path and the root of a cgroup mount relative to the reader's namespace, so the two compare even
 * if they start with "/..". */
#include "memattach/os/proc/cgroup.h"
#include "memattach/base/scope.h"
#include "numbers.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define INITIAL_NAMESPACE_INODE 0xEFFFFFFBU /* PROC_CGROUP_INIT_INO in the kernel */

struct search {
    struct cgroup *cgroup;
    const char *controller;
    char path[PATH_MAX];     /* of the cgroup, in its hierarchy */
    struct proc_path prefix; /* of mount points; empty for our own */
};

struct mount {
    dev_t device;
    char *root, *point, *type, *options;
};

static bool has_item(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

/* A controller is in version 2's hierarchy unless one of version 1 has it. */
static int find_membership(struct search *search, pid_t pid)
{
    AUTO(scope_fclose) FILE *file = proc_open(pid, "cgroup");
    char line[PATH_MAX];
    int version = 0;
    while (version != 1 && file && fgets(line, sizeof(line), file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || has_item(controllers, search->controller))) {
            version = *controllers ? 1 : 2;
            (void)snprintf(search->path, sizeof(search->path), "%s", strsep(&rest, "\n"));
        }
    }
    return version;
}

/* mountinfo has spaces and backslashes in octal, and systemd's names often have the latter. */
static void unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
}

static bool parse_mount(char *line, struct mount *mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    strsep(&line, " "); /* its id */
    strsep(&line, " "); /* its parent's */
    const char *major = strsep(&line, ":"), *minor = strsep(&line, " ");
    mount->root = strsep(&line, " ");
    mount->point = strsep(&line, " ");
    mount->type = strsep(&tail, " ");
    strsep(&tail, " "); /* its source */
    mount->options = strsep(&tail, "\n");
    if (!mount->point || !mount->options)
        return false;
    mount->device = makedev((unsigned)strtoul(major, NULL, 10), (unsigned)strtoul(minor, NULL, 10));
    unescape(mount->root);
    unescape(mount->point);
    return true;
}

/* The part of `path` below `root`, or null if it is not below it. */
static const char *path_below(const char *path, const char *root)
{
    size_t skip = strcmp(root, "/") ? strlen(root) : 0;
    if (strncmp(path, root, skip) != 0 || (path[skip] && path[skip] != '/'))
        return NULL;
    const char *rest = path + skip;
    if (!strcmp(rest, "/..") || !strncmp(rest, "/../", strlen("/../")))
        return NULL;
    return strcmp(rest, "/") ? rest : "";
}

static void try_mount(const struct search *search, const struct mount *mount)
{
    struct cgroup *best = search->cgroup;
    bool fits = best->version == 2 ? !strcmp(mount->type, "cgroup2")
                                   : !strcmp(mount->type, "cgroup") &&
                                         has_item(mount->options, search->controller);
    const char *rest = fits ? path_below(search->path, mount->root) : NULL;
    /* Of several mounts, the one that shows the most ancestors is best. */
    if (!rest || (*best->folder && strlen(rest) <= strlen(best->folder + best->mount_length)))
        return;

    /* Another mount may cover this one, and the target may have put anything there. */
    char folder[PATH_MAX];
    struct stat about;
    int length =
        snprintf(folder, sizeof(folder), "%s%s%s", search->prefix.text, mount->point, rest);
    if (length >= PATH_MAX || stat(folder, &about) ||
        (*search->prefix.text && about.st_dev != mount->device))
        return;
    AUTO(scope_fclose) FILE *members = open_regular(folder, "cgroup.procs");
    if (!members)
        return;
    memcpy(best->folder, folder, (size_t)length + 1);
    best->mount_length = (size_t)length - strlen(rest);
}

static void try_mounts_of(const struct search *search, pid_t pid)
{
    AUTO(scope_fclose) FILE *mounts = proc_open(pid, "mountinfo");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct mount mount;
    while (mounts && getline(&line, &capacity, mounts) > 0)
        if (parse_mount(line, &mount))
            try_mount(search, &mount);
}

/* In any other cgroup namespace, "/" is only the container's own cgroup. */
static bool is_root(const char *path)
{
    struct stat own;
    return !strcmp(path, "/") &&
           (stat("/proc/self/ns/cgroup", &own) || own.st_ino == INITIAL_NAMESPACE_INODE);
}

void cgroup_find(struct cgroup *cgroup, pid_t pid, const char *controller)
{
    struct search search = {.cgroup = cgroup, .controller = controller};
    *cgroup = (struct cgroup){.version = find_membership(&search, pid)};
    if (!cgroup->version)
        return;
    try_mounts_of(&search, getpid());
    if (!*cgroup->folder) {
        search.prefix = proc_path(pid, "root");
        try_mounts_of(&search, pid);
    }
    cgroup->hidden = !*cgroup->folder && !is_root(search.path);
}

bool cgroup_is_topmost(const struct cgroup *cgroup)
{
    return strlen(cgroup->folder) <= cgroup->mount_length;
}

void cgroup_ascend(struct cgroup *cgroup)
{
    char *slash = cgroup_is_topmost(cgroup) ? NULL : strrchr(cgroup->folder, '/');
    *(slash ? slash : cgroup->folder) = '\0';
}

static char *read_memberships(pid_t pid)
{
    AUTO(scope_fclose) FILE *file = proc_open(pid, "cgroup");
    char *text = NULL;
    size_t capacity = 0;
    if (file && getdelim(&text, &capacity, '\0', file) > 0)
        return text;
    free(text);
    return NULL;
}

bool cgroup_is_ours(pid_t pid)
{
    AUTO_FREE char *ours = read_memberships(getpid());
    AUTO_FREE char *theirs = read_memberships(pid);
    return ours && theirs && !strcmp(ours, theirs);
}
