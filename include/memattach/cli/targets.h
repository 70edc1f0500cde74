/* From the command line to the processes and settings that it means. */
#pragma once

#include "memattach/cli/options.h"

#include "memattach/session/settings.h"

/* The processes given by -p, or else the only visible Ruby process. `pids` starts zeroed. */
MUST_CHECK struct error *targets_choose(const struct options *options, struct pid_list *pids);
struct settings targets_settings(const struct options *options);
