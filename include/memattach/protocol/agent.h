/* What all agents have in common. */
#pragma once

/* For an agent's image and the stubs after it. src/agent/agent.ld has this number too. */
#define AGENT_CODE_BYTES 0x40000
