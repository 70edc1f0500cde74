#include "agent.h"

AGENT_PART("calls", trace_config, trace_state);
