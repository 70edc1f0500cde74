/* Divides the RSS of a running Ruby into its parts, from the outside: no probe, attach or pause. */
#pragma once

#include "memattach/model/memory_parts.h"
#include "memattach/os/proc/process.h"

/* A budget that is enough for several GB. */
#define RSS_MEASURE_SECONDS 5.0

/* Costs under a second of our own CPU for each GB of RSS, and keeps nothing between calls. A part
 * that takes longer than `seconds` to measure is unknown. False, with `parts` zeroed, if the
 * process is gone. */
bool rss_measure(const struct process *process, double seconds, struct memory_parts *parts);
