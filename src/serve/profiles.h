#pragma once

#include "memattach/model/counts.h"
#include "memattach/watch/status.h"

#include <stdio.h>

/* Writes Go's heap profile of one process, or of WATCH_ALL_PROCESSES. `order` picks the default
 * sample type. ERROR_GONE if the watch has no profile of that process. */
MUST_CHECK struct error *profiles_write(FILE *file, struct watch *watch, int pid,
                                        enum rows_order order);
