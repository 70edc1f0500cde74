/* What a session does differently for Ruby 1.8.7. */
#pragma once

#include "memattach/ruby/classic.h"
#include "memattach/session/attachment.h"

/* The rest of plan_make(), once the Ruby is known. */
MUST_CHECK struct error *classic_plan(struct plan *plan, const struct settings *settings);

/* The agent records an object only at the next event, so the last one is left to us. The first of
 * these needs the process stopped and unpatched; the second, the lock and the ring read to its end.
 * For any other Ruby they do nothing. */
void classic_copy_last_allocation(struct attachment *attachment);
MUST_CHECK struct error *classic_count_last_allocation(struct attachment *attachment);
