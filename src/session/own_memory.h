/* Ends a profile before memattach's own growth can use up a limit that the process may share. */
#pragma once

#include "memattach/session/attachment.h"

void own_memory_start(struct attachment *attachment);
/* At each tick. False once the profile has to end. */
bool own_memory_lasts(struct attachment *attachment);
MUST_CHECK struct error *own_memory_warn(const struct attachment *attachment,
                                         struct profile *profile);
