/* The report on an incident. */
#pragma once

#include "memattach/model/incident.h"
#include "memattach/report/document.h"

void view_incident(struct block *root, const struct incident *incident,
                   const struct report_options *options);
/* What happened and its main cause, on one printable line. It is malloc'ed; null without memory. */
char *incident_summary(const struct incident *incident);
