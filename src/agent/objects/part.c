#include "agent.h"

AGENT_PART("objects", config, state);
