#include "agent.h"

AGENT_PART("classic", config, state);
