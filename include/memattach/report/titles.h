/* The names of the boxes in a flame graph. */
#pragma once

#include "memattach/model/profile.h"

/* These stand at the root. */
#define NATIVE_FRAME "(malloc)"
#define CUT_FRAME "(outer frames cut)"
#define DROPPED_FRAME "(events were dropped: live counts are uncertain)"

/* Each is malloc'ed, or null without memory. */
char *title_of_frame(const struct profile *profile, const struct profile_frame *frame);
char *title_of_site(const struct profile *profile, const struct profile_site *site);
