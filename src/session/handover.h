/* Asks the running profiler that owns a process to detach from it. */
#pragma once

#include "memattach/inject/survey.h"
#include "memattach/session/settings.h"

/* Asks the owner in `survey` to finish, and returns once it has, or is dead, or is `stopped`. An
 * owner that runs on without finishing is an error, and is left in charge. */
MUST_CHECK struct error *handover_request(const struct survey *survey,
                                          const struct process *process,
                                          const struct settings *settings,
                                          enum profiler_request request, bool *stopped);
