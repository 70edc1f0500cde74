/* Finds where a path leads, for writing. memattach often runs as root in folders that the target's
 * user can write to, so each step is checked on a descriptor, which nobody can swap afterwards. */
#pragma once

#include "memattach/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

struct destination {
    int folder, file; /* opened with O_PATH; `file` is -1 if nothing has the name yet */
    char name[NAME_MAX + 1];
    struct stat status; /* of `file` */
    bool is_descriptor; /* `name` is a link in /proc, and `file` is what a process has open */
    bool is_foreign;    /* the path led through another user's process, or into a container */
};

#define DESTINATION_NONE                                                                           \
    {                                                                                              \
        .folder = -1, .file = -1                                                                   \
    }

enum last_link {
    FOLLOW_LAST_LINK,
    KEEP_LAST_LINK
};

/* Refuses a link that another user could have planted. An error gives only the cause. */
MUST_CHECK struct error *destination_find(struct destination *destination, const char *path,
                                          enum last_link last_link);
/* For AUTO(). */
void destination_deinit(struct destination *destination);

/* Whether it is a plain file or a free name, and so is written by renaming a new file. */
bool destination_is_replaced(const struct destination *destination);
/* If it is replaced: refuses a file that the rename would not be allowed to replace. */
MUST_CHECK struct error *destination_check_replacement(const struct destination *destination);
/* Otherwise: refuses what another user could read from, or could have planted. */
MUST_CHECK struct error *destination_check_stream(const struct destination *destination);
/* Opens a checked stream for writing, as open() does. A FIFO waits for its reader. */
int destination_open_stream(const struct destination *destination);
