#include "memattach/tally/pace.h"
#include "memattach/base/scope.h"
#include "memattach/protocol/ring.h"

#define SECONDS_PER_DOUBLING 0.15 /* of debt */
#define DOUBLINGS_PER_STEP 2      /* at most, or one burst would give the widest gaps */
#define WIDE_DOUBLINGS 3
#define USUAL_GARBAGE_BYTES (16 << 20) /* or the first GC cycle would count as a rise */
#define SAVED_SECONDS 10.0
#define DETAILS_PER_SAMPLE 10 /* that cost the process as much */
/* A rise is what samples are for, and memory bounds how many it takes. So it pays for its own,
 * however deep their stacks. */
#define RISEN_BYTES_PER_SAMPLE (64 << 10)
#define FORGETTING_SECONDS 100.0

/* Garbage rises to the same height again and again, which counts only the first time. */
static double risen_bytes(struct pace *pace, struct pace_step step)
{
    double excess = pace->high_bytes - (double)step.bytes_in_use;
    pace->high_bytes -= excess * (excess < 0 ? 1 : MIN(step.seconds / FORGETTING_SECONDS, 1));
    return MAX(-excess, 0);
}

uint32_t pace_start_wide(struct pace *pace)
{
    pace->debt = (WIDE_DOUBLINGS + 0.2) * pace->per_second * SECONDS_PER_DOUBLING;
    pace->high_bytes = USUAL_GARBAGE_BYTES;
    return WIDE_DOUBLINGS;
}

uint32_t pace_advance(struct pace *pace, struct pace_step step)
{
    double doubling = pace->per_second * SECONDS_PER_DOUBLING;
    double most = MIN(MAX(pace->debt, 0) + DOUBLINGS_PER_STEP * doubling,
                      (RING_MOST_DOUBLINGS + 0.5) * doubling);
    double samples = (double)step.samples, paid = risen_bytes(pace, step) / RISEN_BYTES_PER_SAMPLE;
    double unpaid_share = paid > 0 ? EXCESS(samples, paid) / MAX(samples, 1) : 1;
    double debt = pace->debt + samples - paid - step.seconds * pace->per_second +
                  (double)step.details / DETAILS_PER_SAMPLE * unpaid_share;
    pace->debt = MAX(MIN(debt, most), -SAVED_SECONDS * pace->per_second);
    return pace->debt > 0 ? (uint32_t)(pace->debt / doubling) : 0;
}
