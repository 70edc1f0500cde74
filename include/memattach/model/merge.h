#pragma once

#include "memattach/model/profile.h"

/* Adds up at least one profile. It takes them all and leaves the list empty, also on an error.
 * Intervals of one attach (the same `pid` and `attached_at`) are joined end to end as one process.
 * Several processes are kept in the sum's `processes`, in the order given; a single one is the
 * result itself. */
MUST_CHECK struct error *profile_merge(struct profile_list *parts, struct profile **sum);

/* Copies the profile of one process; it does not take a sum. */
MUST_CHECK struct error *profile_copy(const struct profile *original, struct profile **copy);
