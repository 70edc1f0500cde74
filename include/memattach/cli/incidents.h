/* Where the incidents of a watch go: files in a folder of bounded size, and the user's command. */
#pragma once

#include "memattach/cli/options.h"

#include "memattach/model/incident.h"
#include "memattach/os/proc/child.h"

#define INCIDENT_COMMANDS 8 /* that may run at once */

struct incident_command {
    struct child child;
    double deadline;
};

/* Set `options`, and zero the rest. */
struct incidents {
    const struct options *options;
    struct incident_command commands[INCIDENT_COMMANDS];
};

/* Makes the folder, and checks that it can be written. */
MUST_CHECK struct error *incidents_prepare(const struct incidents *incidents);
/* For `save` in struct watch_options. */
MUST_CHECK struct error *incidents_save(void *incidents, const struct incident *incident,
                                        char **name, bool is_news);

/* Starts the command of --exec, if there is one, and does not wait for it. */
void incidents_run_command(struct incidents *incidents, const char *path);
/* Reaps the commands that have ended, and kills those that are overdue. True if any is left. */
bool incidents_follow_commands(struct incidents *incidents);
