#pragma once

#include "memattach/watch/status.h"

#include <stdio.h>

/* In Prometheus's text format. Failed writes are left in the stream's error flag. */
MUST_CHECK struct error *metrics_write(FILE *file, const struct watch_status *status);
