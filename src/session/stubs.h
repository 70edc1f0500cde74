/* The code between Ruby's hook sites and the agent. */
#pragma once

#include "memattach/session/plan.h"

/* Appends the stubs to the agent's image in the injection, and journals the patches that lead to
 * them. */
MUST_CHECK struct error *stubs_write(struct plan *plan, const struct settings *settings);
