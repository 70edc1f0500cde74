#pragma once

#include "memattach/report/incident_view.h"

/* As text, JSON or HTML. Failed writes are left in the stream's error flag. */
MUST_CHECK struct error *render_incident(FILE *file, const struct incident *incident,
                                         const struct report_options *options);
