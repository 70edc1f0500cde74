#include "agent.h"

/* In a file that does not read it, or the compiler would take it to stay zero. */
const struct context_config context_config = {0};

AGENT_PART("context", context_config, context_state);
