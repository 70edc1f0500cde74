/* From the command line to the processes and settings that it means. */
#pragma once

#include "memattach/cli/options.h"

#include "memattach/session/settings.h"

/* Without -p, puts the only visible Ruby process in `options->pids`. */
MUST_CHECK struct error *targets_choose(struct options *options);
struct settings targets_settings(const struct options *options);
