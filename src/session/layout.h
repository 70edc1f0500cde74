/* Gives each probe its place in the agent's code, in the data region and in the shared region. */
#pragma once

#include "memattach/session/probe.h"

/* Creates the chosen probes and those that they need, for the plan's Ruby. */
MUST_CHECK struct error *layout_create_probes(struct plan *plan);
/* Fits their demands to the budget, and starts the plan's injection with the agent's image. */
MUST_CHECK struct error *layout_place_probes(struct plan *plan);
