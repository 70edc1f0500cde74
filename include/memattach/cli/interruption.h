/* Turns SIGINT, SIGTERM, SIGQUIT and SIGHUP into a request to stop, for commands that take a
 * snapshot without a run loop. Being killed would not harm the target, but would leave it the
 * forked copy as a zombie. */
#pragma once

#include <stdbool.h>

void interruption_catch(void);
bool is_interrupted(void);
/* For `keep_going` in struct snapshot_options. */
bool is_not_interrupted(void *unused);
/* A signal then also ends a stalled write to this descriptor; -1 for none. */
void interruption_watch_output(int fd);
