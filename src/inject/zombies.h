/* What is left of a forked copy. Only its parent can reap it, and that does not know of it. */
#pragma once

#include "memattach/os/tracee/remote.h"

/* Appends the copies that no living memattach has: dead ones, and those about to be. */
MUST_CHECK struct error *zombies_find(pid_t parent, struct id_list *copies);
/* ERROR_AGAIN if it is still dying. */
MUST_CHECK struct error *zombie_reap(struct remote *remote, pid_t copy, bool allow_seccomp);
/* The call that reaps one, for an id as the parent knows it. */
struct system_call zombie_reaping(pid_t inner_id);
