/* Keeps an attachment's `latest` and its time line up to date. */
#pragma once

#include "memattach/session/attachment.h"

/* Only the first is exact while the process is stopped, so only that is taken then. */
void take_vm_readings(const struct attachment *attachment, struct milestone *milestone);
void take_usage_readings(struct attachment *attachment);

/* These need the lock. */
uint64_t drain_locked(struct attachment *attachment, bool last);
void take_tally_readings(struct attachment *attachment);
void take_readings(struct attachment *attachment);

/* Adds the latest readings to the time line and gauges the machine's speed, if `forced` or due. */
void add_moment(struct attachment *attachment, bool forced);

/* How many moves by compaction the VM has counted as allocations since the attach. */
uint64_t moves_in_counter(const struct attachment *attachment);
