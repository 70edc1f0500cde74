/* Which requests and jobs are under way, as seen from outside. */
#pragma once

#include "memattach/session/attachment.h"

/* Whether the run with this id still has its frame. The agent learns of a run's end only at that
 * thread's next sample, which may be hours later. The attachment must have the context probe. */
bool run_is_under_way(const struct attachment *attachment, uint32_t id);
