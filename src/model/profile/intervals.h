#pragma once

#include "memattach/model/profile.h"

/* One profile from two or more intervals of an attach, given in order of time. */
MUST_CHECK struct error *intervals_join(struct profile *const *intervals, size_t count,
                                        struct profile **joined);
