#include "agent.h"

AGENT_PART("malloc", native_config, native_state);
