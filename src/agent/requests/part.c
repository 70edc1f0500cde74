#include "agent.h"

/* In a file that does not read it, or the compiler would take it to stay zero. */
const struct requests_config requests_config = {0};

AGENT_PART("requests", requests_config, requests_state);
