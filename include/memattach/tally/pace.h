/* Chooses the gaps between samples, so that they come at a steady rate however fast the process
 * allocates. That bounds their cost both in the process and in memattach. */
#pragma once

#include <stdint.h>

/* It starts zeroed, but for `per_second`. */
struct pace {
    uint32_t per_second;
    double debt;       /* samples beyond that rate; below 0 after a quiet time */
    double high_bytes; /* in use lately */
};

/* What has happened since the last step. */
struct pace_step {
    double seconds;
    uint64_t samples;
    uint64_t bytes_in_use; /* now */
    uint64_t details;      /* the frames in those samples, and the definitions that they needed */
};

/* Both give the ring's `gap_doublings`. The first spares a busy process the burst of samples that
 * would widen its gaps, and takes a first small rise for garbage. */
uint32_t pace_start_wide(struct pace *pace);
uint32_t pace_advance(struct pace *pace, struct pace_step step);
