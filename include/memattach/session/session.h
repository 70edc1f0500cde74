/* The processes of one run. A background thread drains their probes, so the caller may take its
 * time over anything else. All of these functions are for the main thread. */
#pragma once

#include "memattach/session/attachment.h"

struct session;

MUST_CHECK struct error *session_create(struct session **session, const struct settings *settings);
/* Restores whatever is still attached. For AUTO(). */
void session_release(struct session **session);

/* Attaches to all or none, one at a time, and with `subprocesses` to their Ruby descendants. */
MUST_CHECK struct error *session_attach(struct session *session, const int *pids, size_t count);
/* Attaches to one more process, and takes ownership of `process`. */
MUST_CHECK struct error *session_adopt(struct session *session, struct process *process);

/* Restores one process, reads its last events, and hands its attachment over to the caller. */
MUST_CHECK struct error *session_restore(struct session *session, struct attachment *attachment);

/* Whether it runs Ruby, and is not a child that one of ours is still spawning. */
bool session_sees_new_ruby(const struct session *session, const struct process *process);
/* Whether it is a fork of one of ours, even one that has lost its parent. */
bool session_has_forked(const struct session *session, pid_t pid);
/* True for a shell, a supervisor or a container's init; false if we may not read the process. */
bool session_is_not_ruby(const struct process *process);

/* Call it ten times a second or so. It finishes with processes that have gone, and follows new
 * descendants. False once nothing is left to profile. */
bool session_tick(struct session *session);
/* Whether `memattach detach` has named any of the processes. */
bool session_is_asked_to_finish(const struct session *session);

size_t session_count(const struct session *session);
/* Valid until the next tick. */
struct attachment *session_attachment(const struct session *session, size_t index);

/* The profile of all processes so far, cheaply: with stacks cut to the application's line, and with
 * buffers and survivors as last measured. */
MUST_CHECK struct error *session_glance(struct session *session, struct profile **profile);
/* The complete profile of all processes so far. With `end_interval`, the next one starts here. */
MUST_CHECK struct error *session_profile(struct session *session, bool end_interval,
                                         struct profile **profile);
/* Restores every process; session_profile() then gives the final profile. The error names any
 * process that could not be restored, now or earlier. */
MUST_CHECK struct error *session_finish(struct session *session);
