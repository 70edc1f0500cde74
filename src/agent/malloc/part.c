#include "agent.h"

AGENT_PART("malloc", malloc_config, malloc_state);
