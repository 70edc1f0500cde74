/* Ends a profile before memattach's own growth can use up a limit that the process may share. */
#pragma once

#include "memattach/session/attachment.h"

void headroom_start(struct attachment *attachment);
/* At each tick. False once the profile has to end. */
bool headroom_lasts(struct attachment *attachment);
MUST_CHECK struct error *headroom_warn(const struct attachment *attachment,
                                       struct profile *profile);
